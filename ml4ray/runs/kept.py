"""The models that a run's fits have returned, stored beside its log until it is published."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import compress

from ml4ray.errors import RunError
from ml4ray.fits.kept import KeptFit, content_digest
from ml4ray.fits.records import Score
from ml4ray.runs.store import Store

THREADS = 16


class KeptStore:
    """A folder of packed `KeptFit`s, each named by its content."""

    def __init__(self, store: Store, folder: str) -> None:
        self._store = store
        self._folder = folder

    def names(self) -> set[str]:
        """Return the names of the models that are whole."""
        names = list(self._store.names(self._folder))
        with ThreadPoolExecutor(THREADS) as pool:
            return set(compress(names, pool.map(lambda name: bool(self._read(name)), names)))

    def save(self, scores: Iterable[Score]) -> None:
        """Store the models of those scores that have one."""
        if models := {self._path(s.detail["kept"]): s.model for s in scores if s.model}:
            with ThreadPoolExecutor(THREADS) as pool:
                list(pool.map(self._store.write, models, models.values()))

    def load(self, names: Sequence[str]) -> list[KeptFit]:
        with ThreadPoolExecutor(THREADS) as pool:
            return list(pool.map(self._load, names))

    def _load(self, name: str) -> KeptFit:
        if (packed := self._read(name)) is None:
            raise RunError(
                f"The kept model {self._store.location}/{self._path(name)} was lost or damaged. "
                "Repeat the command to fit it again."
            )
        return KeptFit.unpack(packed)

    def _read(self, name: str) -> bytes | None:
        packed = self._store.read(self._path(name))
        return packed if packed and content_digest(packed) == name else None

    def _path(self, name: str) -> str:
        return f"{self._folder}/{name}"
