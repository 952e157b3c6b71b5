"""The only code that locks a run folder or publishes to it."""

import os
import threading
import uuid
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ml4ray.data.locations import Location, is_uri
from ml4ray.errors import InputError, RunError, listed
from ml4ray.host.jobs import in_ray_job
from ml4ray.runs import layout, lease, outages
from ml4ray.runs.fingerprint import SEARCH_VERSION, Fingerprint
from ml4ray.runs.layout import FINGERPRINT, FORMAT, LOGS, RUN, published, read_marker
from ml4ray.runs.log import LogWriter, Record, read_log
from ml4ray.runs.outages import Patience
from ml4ray.runs.overlap import refuse_run_over_inputs
from ml4ray.runs.store import Store

_LITTER = {lease.FOLDER, ".DS_Store", "Thumbs.db", "lost+found"}


def request_stop(store: Store) -> None:
    """Ask the folder's live run to end its search."""
    fingerprint = read_marker(store, FINGERPRINT)
    if not (fingerprint and lease.is_held(store)):
        raise InputError(f"{store.location} holds no live run.")
    store.write(f"{LOGS}/{fingerprint['id']}/{layout.STOP}", b"")


def open_for_writing(
    location: Location | None, *, reads: Collection[Any] = (), writes: Collection[str] = ()
) -> Store:
    """Return the store of a run folder, or refuse a place that must not be written to.

    `reads` are the run's tables, and `writes` the files that it is sure to publish.
    Nothing is changed.
    """
    if location is None:
        return Store.temporary()
    if in_ray_job() and not is_uri(location) and not Path(location).expanduser().is_absolute():
        raise InputError(
            f"{location} is a relative path, which in a Ray job lands in a cache that Ray evicts. "
            "Give an absolute path or a URI."
        )
    store = Store(location)
    if store.is_file():
        raise InputError(f"{location} is a file. A run needs a new or empty folder.")
    if store.local:
        nearest = next(path for path in (store.local, *store.local.parents) if path.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise InputError(f"Cannot write {location}: {nearest} is not a writable folder.")
    others = [name for name in store.names() if name not in _LITTER]
    if not others and lease.has_other_files(store):
        others = [lease.FOLDER]
    if others and not read_marker(store, FINGERPRINT) and not published(store):
        raise InputError(
            f"{location} is not an ml4ray run, and holds {listed(others, 3)}. "
            "Choose a new or empty folder."
        )
    refuse_run_over_inputs(store, reads)
    layout.refuse_taken(store, [FINGERPRINT, *writes])
    return store


@dataclass(frozen=True)
class LockedFolder:
    """A folder that this process holds, with the log of earlier attempts at the same search."""

    store: Store
    id: str
    lease: lease.Lease
    patience: Patience
    log: LogWriter
    history: list[Record]

    @property
    def log_folder(self) -> str:
        return f"{LOGS}/{self.id}"

    @property
    def stop_file(self) -> str:
        return f"{self.log_folder}/{layout.STOP}"

    @property
    def kept_folder(self) -> str:
        return f"{self.log_folder}/{layout.KEPT}"

    def has_published(self, fingerprints: Mapping[str, str]) -> bool:
        record = read_marker(self.store, RUN) or {}
        return (record.get("id"), record.get("fingerprints")) == (self.id, fingerprints)

    def publish(self, bundle: Path) -> None:
        """Make a local folder's files the run's own, removing only files that ml4ray wrote.

        Object stores cannot rename, so a model that replaces another is first staged beside the
        log. Whenever this is interrupted, the old or the new model is there whole.
        """
        self.lease.check()
        store, new = self.store, Store(bundle).files()
        layout.refuse_taken(store, new)
        current, staged = published(store), f"{self.log_folder}/{layout.STAGED}/"
        pending = f"{self.log_folder}/{layout.PENDING}"
        files = layout.model_files(store) | {place + n for n in new for place in ("", staged)}
        store.write_json(pending, sorted(files))

        whole = current[0] if current else ""  # the copy that stands while the top is rewritten
        if current and not whole:
            whole = staged
            self._replace([name for name in files if name.startswith(f"{LOGS}/")], bundle, staged)
        self._replace([n for n in files if not (whole and n.startswith(whole))], bundle, "")

        store.remove_all(files.difference(new))
        logs = layout.log_files(store)
        replaced = [name for name in logs if not name.startswith(self.log_folder)]
        kept = [name for name in logs if name.startswith(f"{self.kept_folder}/")]
        store.remove_all([*replaced, *kept, pending, self.stop_file])

    def _replace(self, old: Collection[str], bundle: Path, prefix: str) -> None:
        """Remove the old files and copy a bundle in. Its run.json goes first, and comes last."""
        if prefix + RUN in old:
            self.store.remove(prefix + RUN)
        self.store.remove_all(old)
        for entry in bundle.iterdir():
            if entry.is_dir():
                self.store.upload(entry, prefix + entry.name)
            elif entry.name != RUN:
                self.store.write(prefix + entry.name, entry.read_bytes())
        self.store.write(prefix + RUN, (bundle / RUN).read_bytes())


@contextmanager
def lock(
    store: Store,
    fingerprint: Fingerprint,
    *,
    overwrite: bool,
    cancel: threading.Event | None = None,
) -> Iterator[LockedFolder]:
    """Hold the folder for the block, and continue its run if the fingerprint allows.

    The locked folder's store waits for the end of an outage, unless `cancel` is set.
    """
    patience = Patience(outages.LONG_SECONDS, cancel)
    # A refusal must come before anything is written.
    _continued(store.waiting(patience), fingerprint, overwrite)
    with lease.Lease(store, patience) as held:
        store = held.store
        run_id = _continued(store, fingerprint, overwrite) or uuid.uuid4().hex[:12]
        marker = {"format_version": FORMAT, "id": run_id, **fingerprint.to_dict()}
        store.write_json(FINGERPRINT, marker)
        folder = f"{LOGS}/{run_id}"
        log = LogWriter(store, folder, held.holder)
        locked = LockedFolder(store, run_id, held, patience, log, read_log(store, folder))
        store.remove(locked.stop_file)
        try:
            yield locked
        except BaseException:
            patience.ending = True
            with suppress(RunError):  # the first error is the one to report
                log.flush()
            raise
        log.flush()


@contextmanager
def lock_finished(store: Store) -> Iterator[LockedFolder]:
    """Hold the folder of a finished run for the block, to publish that run again."""
    patience = Patience(outages.LONG_SECONDS)
    with lease.Lease(store, patience) as held:
        store = held.store
        begun, model = read_marker(store, FINGERPRINT), published(store)
        if model is None or (begun and begun["id"] != model[1]["id"]):
            raise InputError(f"{store.location} holds an unfinished run. Repeat its command first.")
        run_id = model[1]["id"]
        log = LogWriter(store, f"{LOGS}/{run_id}", held.holder)
        yield LockedFolder(store, run_id, held, patience, log, [])


def _continued(store: Store, fingerprint: Fingerprint, overwrite: bool) -> str | None:
    """Return the id of the run to continue, or None to start a new one."""
    earlier, model = read_marker(store, FINGERPRINT), published(store)
    if earlier is None and model is None:
        return None
    finished = earlier is not None and model is not None and model[1]["id"] == earlier["id"]
    if earlier is None:
        obstacle = f"a run without its {FINGERPRINT}. Choose another folder"
    elif earlier.get("search_version") != SEARCH_VERSION:
        release = "an older" if earlier.get("search_version", 1) < SEARCH_VERSION else "a newer"
        obstacle = (
            f"a run begun by {release} release of ml4ray, whose trials score differently. "
            f"{'Continue' if finished else 'Finish'} it with that release, choose another folder"
        )
    elif differences := "; ".join(fingerprint.differences(earlier)):
        obstacle = f"a run that asked another question: {differences}. Choose another folder"
    else:
        # A retried job repeats its --overwrite, which must not erase its first attempt's work.
        return None if overwrite and finished else earlier["id"]
    if overwrite:
        return None
    raise InputError(f"{store.location} holds {obstacle}, or replace that run with --overwrite.")
