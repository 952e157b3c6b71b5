"""Files under one local path or URI. A reader sees a file whole, or not at all."""

import json
import os
import uuid
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any

from pyarrow import fs

from ml4ray.data.locations import Location, locate
from ml4ray.errors import RunError
from ml4ray.host.scratch import Scratch

PARTIAL = ".partial-"


class Store:
    """A folder, local or remote. Names are relative to it, and a failure is a `RunError`."""

    def __init__(self, location: Location) -> None:
        self._fs, self._root = locate(location)
        self.local = Path(self._root) if isinstance(self._fs, fs.LocalFileSystem) else None
        self.location = str(self.local or location).rstrip("/")
        self._scratch: Scratch | None = None

    @classmethod
    def temporary(cls) -> Store:
        """Return a store whose files go when it does."""
        scratch = Scratch()
        store = cls(scratch.path)
        store._scratch = scratch
        return store

    def names(self, folder: str = "") -> list[str]:
        """Return what is directly in a folder, sorted. A missing folder is empty."""
        with self._explained("list", folder):
            selector = fs.FileSelector(self._path(folder), allow_not_found=True)
            found = self._fs.get_file_info(selector)
        return sorted(info.base_name for info in found if not info.base_name.startswith(PARTIAL))

    def files(self, folder: str = "") -> list[str]:
        """Return the files at any depth of a folder, as paths in the store. A link is a file."""
        with self._explained("list", folder):
            if self.local:
                found = (self.local / folder).rglob("*")
                paths = [str(path) for path in found if path.is_symlink() or not path.is_dir()]
            else:
                selector = fs.FileSelector(self._path(folder), allow_not_found=True, recursive=True)
                paths = [info.path for info in self._fs.get_file_info(selector) if info.is_file]
        return sorted(str(PurePosixPath(path).relative_to(self._root)) for path in paths)

    def is_file(self, name: str = "") -> bool:
        with self._explained("read", name):
            return self._fs.get_file_info(self._path(name)).is_file

    def read(self, name: str) -> bytes | None:
        if self.local and (self.local / name).is_dir():
            return None
        with self._explained("read", name), suppress(FileNotFoundError, NotADirectoryError):
            return self._fs.open_input_stream(self._path(name), compression=None).readall()
        return None

    def read_json(self, name: str) -> Any:
        """Return a JSON file's value, or None if there is no such file or it is no JSON."""
        with suppress(ValueError):
            return json.loads(self.read(name) or b"")
        return None

    def write(self, name: str, content: bytes) -> None:
        with self._explained("write", name):
            if self.local is None:
                with self._fs.open_output_stream(self._path(name), compression=None) as stream:
                    stream.write(content)
                return
            target = self.local / name
            target.parent.mkdir(parents=True, exist_ok=True)
            partial = target.with_name(PARTIAL + uuid.uuid4().hex)
            try:
                with partial.open("wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
                partial.replace(target)
            finally:
                partial.unlink(missing_ok=True)

    def write_json(self, name: str, value: Any) -> None:
        self.write(name, json.dumps(value, indent=2).encode() + b"\n")

    def remove(self, name: str) -> None:
        """Remove one file, if it is there."""
        with self._explained("remove", name), suppress(FileNotFoundError):
            if self.is_file(name):
                self._fs.delete_file(self._path(name))

    def remove_all(self, names: Collection[str]) -> None:
        """Remove files, and then those of their folders that hold nothing else."""
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(self.remove, names))
        folders = {str(parent) for name in names for parent in PurePosixPath(name).parents[:-1]}
        for folder in sorted(folders, reverse=True):
            with suppress(OSError):
                if self.local:
                    (self.local / folder).rmdir()
                elif not self.files(folder):
                    self._fs.delete_dir(self._path(folder))

    def upload(self, source: Path, name: str) -> None:
        """Copy a local file or folder in."""
        with self._explained("write", name):
            if self.local:
                for folder in filter(Path.is_dir, (source, *source.rglob("*"))):
                    target = self.local / name / folder.relative_to(source)
                    target.mkdir(parents=True, exist_ok=True)
            fs.copy_files(str(source), self._path(name), fs.LocalFileSystem(), self._fs)

    def download(self, name: str, target: Path) -> None:
        with self._explained("read", name):
            for info in self._fs.get_file_info(fs.FileSelector(self._path(name), recursive=True)):
                if info.is_file:
                    file = target / info.path.removeprefix(self._path(name) + "/")
                    file.parent.mkdir(parents=True, exist_ok=True)
                    fs.copy_files(info.path, str(file), self._fs, fs.LocalFileSystem())

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}".rstrip("/")

    @contextmanager
    def _explained(self, action: str, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            reason = error.strerror or str(error).splitlines()[0]
            raise RunError(f"Cannot {action} {self.location}/{name}: {reason}.") from None
