"""The log of results and events: numbered segments of JSON lines, each written once."""

import json
import re
import time
from contextlib import suppress
from typing import Any

from ml4ray.runs.store import Store

FLUSH_SECONDS = 2
SEGMENT = r"\d{6,}-[0-9a-f]+\.jsonl"
Record = dict[str, Any]


def read_log(store: Store, folder: str, last: int | None = None) -> list[Record]:
    """Return the records of all segments, or of the `last` few. A torn line is passed over."""
    names = _segments(store, folder)[-last if last else 0 :]
    segments = store.each(Store.read, (f"{folder}/{name}" for name in names))
    records = []
    for line in (line for segment in segments for line in (segment or b"").splitlines()):
        with suppress(ValueError):
            records.append(json.loads(line))
    return records


def _segments(store: Store, folder: str) -> list[str]:
    return [name for name in store.names(folder) if re.fullmatch(SEGMENT, name)]


class LogWriter:
    """Appends to the log, in segments that are named for their writer and never overwritten."""

    def __init__(self, store: Store, folder: str, writer: str) -> None:
        self._store = store
        self._folder = folder
        self._writer = writer
        numbers = (int(name.split("-")[0]) for name in _segments(store, folder))
        self._number = max(numbers, default=0)
        self._lines: list[str] = []
        self._flushed = time.monotonic()

    @property
    def due(self) -> bool:
        return bool(self._lines) and time.monotonic() - self._flushed >= FLUSH_SECONDS

    def append(self, record: Record) -> None:
        self._lines.append(json.dumps(record) + "\n")

    def flush(self) -> None:
        if self._lines:
            name = f"{self._folder}/{self._number + 1:06d}-{self._writer}.jsonl"
            self._store.write(name, "".join(self._lines).encode())
            self._number, self._lines, self._flushed = self._number + 1, [], time.monotonic()
