"""Writing predictions to a folder of Parquet files, which appears only once it is whole."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath

from ml4ray.errors import InputError, RunError, listed
from ml4ray.runs import outages
from ml4ray.runs.store import Store
from ml4ray.serving.predictions import TEXT_SEPARATORS, beside

WHOLE = "_SUCCESS"  # written last. Readers of Parquet folders skip it, and schedulers wait for it.
_OWN = re.compile(rf"predictions-\d{{8}}\.parquet|{WHOLE}")


def check_folder(out: str) -> None:
    """Raise an InputError unless `out` is free, or holds only earlier predictions."""
    store = Store(out)
    if PurePosixPath(out).suffix.lower() in TEXT_SEPARATORS or store.is_file():
        raise InputError(f"With --address, --out is a folder of Parquet files; got the file {out}.")
    if others := [name for name in store.files() if not _OWN.fullmatch(name)]:
        raise InputError(
            f"{out} holds {listed(others, 3)}, which `predict` did not write. Choose a new folder."
        )


def write_folder(files: Iterable[bytes], out: str) -> None:
    """Write Parquet files under names that sort in their order, in place of earlier predictions."""
    store = Store(out).waiting(outages.Patience(outages.LONG_SECONDS))
    with beside(out) as (folder, target):
        new = Store(folder / "new")
        for number, content in enumerate(files):
            new.write(f"predictions-{number:08d}.parquet", content)
        check_folder(out)  # again, as this may have taken hours
        if not target:
            return _upload(folder / "new", store)
        new.write(WHOLE, b"")
        with suppress(FileNotFoundError):
            target.rename(folder / "old")
        (folder / "new").rename(target)
    return None


def _upload(folder: Path, store: Store) -> None:
    """An object store cannot rename, so there `WHOLE` alone says that all files have arrived."""
    store.remove(WHOLE)
    store.remove_all(store.files())
    try:
        store.upload(folder, "")
        store.write(WHOLE, b"")
    except BaseException:
        with suppress(RunError):
            store.waiting(None).remove_all(store.waiting(None).files())
        raise
