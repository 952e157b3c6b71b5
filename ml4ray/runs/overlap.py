"""Refusing an output that would change an input, however the two paths are spelt."""

import os
import posixpath
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ml4ray.data.locations import Location, is_location, is_uri, locate
from ml4ray.errors import InputError
from ml4ray.runs.layout import own_files
from ml4ray.runs.store import Store


def is_within(inner: Location, outer: Location) -> bool:
    """Return whether `inner` is the file or folder `outer`, or lies in it.

    Symbolic links, hard links, `..` and file:// URIs are seen through. `inner` need not exist.
    """
    path, container = _local(inner), _local(outer)
    if path is None or container is None:
        return path is container and _key(inner).startswith(_key(outer))
    real, container = Path(os.path.realpath(path)), Path(os.path.realpath(container))
    holder = Path(os.path.realpath(path.parent))  # differs from real's, if `inner` is a link
    folders = [*real.parents, *([holder, *holder.parents] if path.is_symlink() else [])]
    if any(_same(each, container) for each in (real, *folders)):
        return True
    return real.is_file() and any(_same(real, part) for part in container.rglob("*"))


def refuse_file_over_inputs(
    option: str, out: Location, data: Any, run: Location, record: Mapping[str, Any]
) -> None:
    """Raise an InputError if writing the file `out` would change `data`, a run or its tables."""
    out = Store(out).location  # refuses a URI with credentials, which a message would show
    tables = {
        "the input": data,
        "the run's training data": record.get("source"),
        "the run's validation data": record.get("validation_source"),
        "the run's test data": record.get("test_source"),
    }
    for role, table in tables.items():
        if is_location(table) and is_within(out, table):
            action = "overwrite" if is_within(table, out) else "write into"
            raise InputError(f"{option} would {action} {role}, {table}. Choose another file.")
    if name := _own_file(Store(run), out):
        raise InputError(f"{option} would overwrite the run's own {name}. Choose another file.")


def refuse_run_over_inputs(store: Store, tables: Iterable[Any]) -> None:
    """Raise an InputError if writing a run to `store` would change a table that it reads."""
    for table in filter(is_location, tables):
        if is_within(store.location, table):
            raise InputError(
                f"The run folder {store.location} would be inside the input, {table}. "
                "Choose a folder outside it."
            )
        if name := _own_file(store, table):
            raise InputError(
                f"The input {table} is the {name} of the run in {store.location}, which would be "
                "replaced. Copy it out, or choose another folder."
            )


def _own_file(store: Store, file: Location) -> str | None:
    """Return the name under which ml4ray wrote `file` to a run folder, if it did."""
    names = sorted(own_files(store))
    return next((name for name in names if is_within(file, f"{store.location}/{name}")), None)


def _local(location: Location) -> Path | None:
    """Return a location's path on this machine. A remote store is not contacted."""
    remote = is_uri(location) and not str(location).startswith("file://")
    return None if remote else Path(locate(location)[1])


def _key(uri: Location) -> str:
    return posixpath.normpath(str(uri).partition("?")[0]) + "/"


def _same(first: Path, second: Path) -> bool:
    return os.path.exists(first) and os.path.exists(second) and first.samefile(second)
