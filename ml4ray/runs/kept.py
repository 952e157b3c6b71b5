"""The models that a run's fits have returned, stored beside its log until it is published."""

from collections.abc import Iterable, Sequence
from itertools import compress

from ml4ray.errors import RunError
from ml4ray.fits.kept import KeptFit, content_digest
from ml4ray.fits.records import Score
from ml4ray.runs.store import Store


class KeptStore:
    """A folder of packed `KeptFit`s, each named by its content."""

    def __init__(self, store: Store, folder: str) -> None:
        self._store = store
        self._folder = folder

    def names(self) -> set[str]:
        """Return the names of the models that are whole."""
        names = self._store.names(self._folder)
        whole = self._store.each(lambda store, name: bool(self._read(store, name)), names)
        return set(compress(names, whole))

    def save(self, scores: Iterable[Score]) -> None:
        """Store the models of those scores that have one."""
        if models := {self._path(s.detail["kept"]): s.model for s in scores if s.model}:
            self._store.each(lambda store, path: store.write(path, models[path]), models)

    def load(self, names: Sequence[str]) -> list[KeptFit]:
        return self._store.each(self._load, names)

    def _load(self, store: Store, name: str) -> KeptFit:
        if (packed := self._read(store, name)) is None:
            raise RunError(
                f"The kept model {store.location}/{self._path(name)} was lost or damaged. "
                "Repeat the command to fit it again."
            )
        return KeptFit.unpack(packed)

    def _read(self, store: Store, name: str) -> bytes | None:
        packed = store.read(self._path(name))
        return packed if packed and content_digest(packed) == name else None

    def _path(self, name: str) -> str:
        return f"{self._folder}/{name}"
