"""What `SearchCV(progress=True)` prints."""

import sys
from typing import Any


class ConsoleProgress:
    """One line that rewrites itself on a terminal, and a summary everywhere."""

    def __init__(self) -> None:
        self._scores: dict[int, float] = {}
        self._total = 0

    def __call__(
        self, current: int, total: int, score: float | None = None, params: Any = None
    ) -> None:
        self._total = total
        if score is not None:
            self._scores[current] = score
        if sys.stdout.isatty() and self._scores:
            shown = "-" if score is None else f"{score:.4f}"
            line = f"Trial {current}/{total} | score {shown} | best {self._top(1)}"
            print(f"\r\x1b[K{line}", end="", flush=True)

    def close(self, best_params: dict[str, Any]) -> None:
        start = "\r\x1b[K" if sys.stdout.isatty() else ""
        print(f"{start}{len(self._scores)} of {self._total} trials scored. Best: {best_params}")
        print(f"  Top: {self._top(3)}")

    def _top(self, count: int) -> str:
        best = sorted(self._scores.items(), key=lambda item: -item[1])[:count]
        return " | ".join(f"#{number} {score:.4f}" for number, score in best)
