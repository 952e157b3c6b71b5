"""Files under one local path or URI. A reader sees a file whole, or not at all."""

import copy
import json
import os
import shutil
import uuid
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa
from pyarrow import fs

from ml4ray.data.locations import Location, locate
from ml4ray.errors import RunError
from ml4ray.host.scratch import Scratch
from ml4ray.runs import outages
from ml4ray.runs.outages import Outage, Patience

PARTIAL = ".partial-"
CHUNK_BYTES = 2**23
_LOCAL = fs.LocalFileSystem()


class Store:
    """A folder, local or remote. Names are relative to it, and a failure is a `RunError`.

    It waits briefly for the end of an outage. `waiting` gives a store that waits longer.
    """

    def __init__(self, location: Location) -> None:
        self._fs, self._root = locate(location, retrying=False)
        self.local = Path(self._root) if isinstance(self._fs, fs.LocalFileSystem) else None
        self.location = str(self.local or location).rstrip("/")
        self._patience: Patience | None = Patience(outages.BRIEF_SECONDS)
        self._guard: Callable[[], None] | None = None
        self._scratch: Scratch | None = None

    @classmethod
    def temporary(cls) -> Store:
        """Return a store whose files go when it does."""
        scratch = Scratch()
        store = cls(scratch.path)
        store._scratch = scratch
        return store

    def waiting(self, patience: Patience | None) -> Store:
        """Return the same folder with another patience. With None, each request is made once."""
        return self._view(patience, self._guard)

    def guarded(self, guard: Callable[[], None]) -> Store:
        """Return the same folder, with `guard` called before every attempt to change it."""
        return self._view(self._patience, guard)

    def each[I, T](self, job: Callable[[Store, I], T], items: Iterable[I]) -> list[T]:
        """Return `job(store, item)` for all items, made side by side. An outage repeats a job."""
        once = self.waiting(None)
        calls = [partial(job, once, item) for item in items]
        return (self._patience or Patience(0)).run(calls, self.location, inline=False)

    def names(self, folder: str = "") -> list[str]:
        """Return what is directly in a folder, sorted. A missing folder is empty."""
        if self._fs.type_name == "gcs":  # its flat listing omits folders that have no marker object
            paths = (file.removeprefix(f"{folder}/") for file in self.files(folder))
            names = {path.partition("/")[0] for path in paths}
        else:
            names = {info.base_name for info in self._list(folder, recursive=False)}
        return sorted(name for name in names if not name.startswith(PARTIAL))

    def files(self, folder: str = "") -> list[str]:
        """Return the files at any depth of a folder, as paths in the store. A link is a file."""
        if local := self.local:
            paths = self._call("list", folder, lambda: _local_files(local / folder))
        else:
            paths = [info.path for info in self._list(folder, recursive=True) if info.is_file]
        return sorted(str(PurePosixPath(path).relative_to(self._root)) for path in paths)

    def is_file(self, name: str = "") -> bool:
        return bool(self._look_up(name, lambda path: self._fs.get_file_info(path).is_file))

    def read(self, name: str) -> bytes | None:
        if self.local and (self.local / name).is_dir():
            return None
        return self._look_up(name, lambda path: self._fs.open_input_stream(path, None).readall())

    def read_json(self, name: str) -> Any:
        """Return a JSON file's value, or None if there is no such file or it is no JSON."""
        with suppress(ValueError):
            return json.loads(self.read(name) or b"")
        return None

    def write(self, name: str, content: bytes) -> None:
        def write() -> None:
            if self.local:
                return _write_whole(self.local / name, content)
            with self._fs.open_output_stream(self._path(name), compression=None) as stream:
                stream.write(content)
            return None

        self._change("write", name, write)

    def write_json(self, name: str, value: Any) -> None:
        self.write(name, json.dumps(value, indent=2).encode() + b"\n")

    def remove(self, name: str) -> None:
        """Remove one file, if it is there."""

        def remove() -> None:
            with suppress(FileNotFoundError):
                if self.waiting(None).is_file(name):
                    self._fs.delete_file(self._path(name))

        self._change("remove", name, remove)

    def remove_all(self, names: Collection[str]) -> None:
        """Remove files, and then those of their folders that hold nothing else."""
        self.each(Store.remove, names)
        folders = {str(parent) for name in names for parent in PurePosixPath(name).parents[:-1]}
        for folder in sorted(folders, reverse=True):
            self._change("remove", folder, partial(self._remove_if_empty, folder))

    def upload(self, source: Path, name: str) -> None:
        """Copy a local file or folder in."""

        def upload(store: Store, file: Path) -> None:
            target = "/".join(filter(None, (name, *file.relative_to(source).parts)))
            path = self._path(target)
            store._change("write", target, lambda: _copy(_LOCAL, str(file), self._fs, path))

        # Given a folder, Arrow would ask about the bucket and mark each folder above the run's,
        # which a role that is limited to a prefix may not do.
        self.each(upload, filter(Path.is_file, (source, *source.rglob("*"))))

    def download(self, name: str, target: Path) -> None:
        """Copy a folder's files out."""

        def download(store: Store, file: str) -> None:
            path = str(target / PurePosixPath(file).relative_to(name))
            store._call("read", file, lambda: _copy(self._fs, self._path(file), _LOCAL, path))

        if not (files := self.files(name)):
            raise RunError(f"Cannot read {self.location}/{name}: it is missing or empty.")
        self.each(download, files)

    def _view(self, patience: Patience | None, guard: Callable[[], None] | None) -> Store:
        """Return a copy, which does not keep a temporary store's files alive."""
        view = copy.copy(self)
        view._patience, view._guard, view._scratch = patience, guard, None
        return view

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}".rstrip("/")

    def _list(self, folder: str, *, recursive: bool) -> list[fs.FileInfo]:
        selector = fs.FileSelector(self._path(folder), allow_not_found=True, recursive=recursive)
        return self._call("list", folder, lambda: self._fs.get_file_info(selector))

    def _look_up[T](self, name: str, ask: Callable[[str], T]) -> T | None:
        """Return the answer about a file, or None if there is no such file."""

        def look_up() -> T | None:
            try:
                return ask(self._path(name))
            except FileNotFoundError, NotADirectoryError:
                return None
            except OSError as error:
                # A role that is limited to a prefix may be denied, where others hear "not found".
                folder, _, base = name.rpartition("/")
                denied = "AWS Error ACCESS_DENIED" in str(error)
                if denied and base not in self.waiting(None).names(folder):
                    return None
                raise

        return self._call("read", name, look_up)

    def _remove_if_empty(self, folder: str) -> None:
        try:
            if self.local:
                (self.local / folder).rmdir()
            elif not self.waiting(None).files(folder):
                self._fs.delete_dir(self._path(folder))
        except OSError as error:
            if outages.is_temporary(error):
                raise

    def _change(self, action: str, name: str, change: Callable[[], None]) -> None:
        def guarded() -> None:
            if self._guard:
                self._guard()
            change()

        self._call(action, name, guarded)

    def _call[T](self, action: str, name: str, call: Callable[[], T]) -> T:
        def explained() -> T:
            try:
                return call()
            except (OSError, pa.ArrowException) as error:
                kind = Outage if outages.is_temporary(error) else RunError
                place = f"{self.location}/{name}".rstrip("/")
                raise kind(f"Cannot {action} {place}: {_reason(error)}.") from None

        if self._patience is None:
            return explained()
        return self._patience.run([explained], self.location, inline=bool(self.local))[0]


def _reason(error: Exception) -> str:
    """Return an error as one line, without the details that GCS's client adds for its makers."""
    text = getattr(error, "strerror", None) or str(error)
    text = text.partition(" error_info=")[0].replace("google::cloud::Status(", "")
    return " ".join(text.split()).rstrip(".")


def _local_files(folder: Path) -> list[str]:
    return [str(path) for path in folder.rglob("*") if path.is_symlink() or not path.is_dir()]


def _copy(origin: fs.FileSystem, source: str, destination: fs.FileSystem, target: str) -> None:
    if isinstance(destination, fs.LocalFileSystem):
        Path(target).parent.mkdir(parents=True, exist_ok=True)
    # Arrow's `copy_files` does not close a single file, so it would ignore an upload's failure.
    with (
        origin.open_input_stream(source, compression=None) as reader,
        destination.open_output_stream(target, compression=None) as writer,
    ):
        shutil.copyfileobj(reader, writer, CHUNK_BYTES)


def _write_whole(target: Path, content: bytes) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    unfinished = target.with_name(PARTIAL + uuid.uuid4().hex)
    try:
        with unfinished.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(target)
    finally:
        unfinished.unlink(missing_ok=True)
