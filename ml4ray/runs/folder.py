"""A run folder's layout, and the only code that claims it or publishes to it."""

import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ml4ray.data.locations import Location, is_uri
from ml4ray.errors import InputError, RunError, listed
from ml4ray.runs import lease
from ml4ray.runs.log import LogWriter, Record, read_log
from ml4ray.runs.question import Question
from ml4ray.runs.store import Store

FORMAT = 1
RUN = "run.json"  # written last: with it, the folder holds a whole model
QUESTION = "question.json"
STOP = "stop"
STAGING = "staging"
LOGS = "log"
_LITTER = {lease.FOLDER, ".DS_Store", "Thumbs.db", "lost+found"}


def in_ray_job() -> bool:
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


def read_marker(store: Store, name: str) -> dict[str, Any] | None:
    """Return run.json or question.json, if it is ml4ray's."""
    marker = store.read_json(name)
    if not isinstance(marker, dict) or "format_version" not in marker or "id" not in marker:
        return None
    if marker["format_version"] > FORMAT:
        raise InputError(
            f"{store.location} has format {marker['format_version']}, and this ml4ray reads up to "
            f"{FORMAT}. Upgrade ml4ray."
        )
    return marker


def published(store: Store) -> tuple[str, dict[str, Any]] | None:
    """Return the prefix of the folder's model and its run.json. See `Claim.publish`."""
    for prefix in ("", f"{STAGING}/"):
        if record := read_marker(store, prefix + RUN):
            return prefix, record
    return None


def request_stop(store: Store) -> None:
    """Ask the folder's live run to end its search."""
    if not (read_marker(store, QUESTION) and lease.is_held(store)):
        raise InputError(f"{store.location} holds no live run.")
    store.write(STOP, b"")


def open_for_writing(location: Location | None) -> Store:
    """Refuse a place that must not be written to. Nothing is changed."""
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
    if not others and len(store.names(lease.FOLDER)) > len(lease.lease_files(store)):
        others = [lease.FOLDER]
    if others and not read_marker(store, QUESTION) and not published(store):
        raise InputError(
            f"{location} is not an ml4ray run, and holds {listed(others, 3)}. "
            "Choose a new or empty folder."
        )
    return store


@dataclass(frozen=True)
class Claim:
    """A folder that this process holds, with the log of the attempts at the same question."""

    store: Store
    id: str
    lease: lease.Lease
    log: LogWriter
    history: list[Record]

    @property
    def log_folder(self) -> str:
        return f"{LOGS}/{self.id}"

    def has_published(self, fingerprints: Mapping[str, str]) -> bool:
        prefix, record = published(self.store) or (STAGING, {})
        return not prefix and (record["id"], record.get("fingerprints")) == (self.id, fingerprints)

    def publish(self, bundle: Path) -> None:
        """Make a local folder's files the run's own.

        Object stores cannot rename, so a model that replaces another goes to staging/ first.
        Whenever this is interrupted, the old or the new model is there whole.
        """
        self.lease.check()
        store, current = self.store, published(self.store)
        if current and not current[0]:
            self._copy(bundle, f"{STAGING}/")
            store.remove(RUN)
        for name in current[1]["files"] if current else ():
            store.remove(name)
        self._copy(bundle, "")
        for name in (
            STAGING,
            STOP,
            *(f"{LOGS}/{log}" for log in store.names(LOGS) if log != self.id),
        ):
            store.remove(name)

    def _copy(self, bundle: Path, prefix: str) -> None:
        self.store.remove(prefix + RUN)
        for entry in bundle.iterdir():
            if entry.is_dir():
                self.store.remove(prefix + entry.name)
                self.store.upload(entry, prefix + entry.name)
            elif entry.name != RUN:
                self.store.write(prefix + entry.name, entry.read_bytes())
        self.store.write(prefix + RUN, (bundle / RUN).read_bytes())


@contextmanager
def claim(store: Store, question: Question, *, overwrite: bool) -> Iterator[Claim]:
    """Hold the folder, and continue its run if that asked the same question."""
    _continued(store, question, overwrite)  # a refusal must come before anything is written
    held = lease.Lease(store)
    held.acquire()
    try:
        run_id = _continued(store, question, overwrite) or uuid.uuid4().hex[:12]
        store.write_json(QUESTION, {"format_version": FORMAT, "id": run_id, **asdict(question)})
        store.remove(STOP)
        folder = f"{LOGS}/{run_id}"
        log = LogWriter(store, folder, held.holder)
        try:
            yield Claim(store, run_id, held, log, read_log(store, folder))
        except BaseException:
            with suppress(RunError):  # the first error is the one to report
                log.flush()
            raise
        log.flush()
    finally:
        held.release()


def _continued(store: Store, question: Question, overwrite: bool) -> str | None:
    """Return the id of the run to continue, or None to start a new one."""
    earlier, model = read_marker(store, QUESTION), published(store)
    if earlier is None:
        differences = [f"{QUESTION} is missing"] if model else []
    else:
        differences = question.differences(earlier)
    if differences and not overwrite:
        raise InputError(
            f"{store.location} holds a run that asked another question: {'; '.join(differences)}. "
            "Choose another folder, or replace that run with --overwrite."
        )
    if earlier is None or differences:
        return None
    # A retried job repeats its --overwrite, which must not erase the work of its first attempt.
    finished = model is not None and model[1]["id"] == earlier["id"]
    return None if overwrite and finished else earlier["id"]
