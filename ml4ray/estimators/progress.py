"""What `SearchCV(progress=True)` and a verbose drop-in search print."""

import math
import sys
from collections.abc import Mapping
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


def print_fit(
    params: Mapping[str, Any], fold: int, report: Mapping[str, Any], *, folds: int, scored: bool
) -> None:
    """Print a line from a fit's `FoldReport`, with its scores if it is to be `scored`."""
    parts = [", ".join(f"{name}={params[name]}" for name in sorted(params))]
    sides = [report[key] for key in ("train_scores", "test_scores") if key in report]
    named = [side if isinstance(side, dict) else {"score": side} for side in sides]
    shown = "(train={:.3f}, test={:.3f})" if len(named) > 1 else "{:.3f}"
    for name in sorted(named[-1]) if scored else ():
        parts.append(f"{name}={shown.format(*(side.get(name, math.nan) for side in named))}")
    parts.append(f"{report['fit_time'] + report['score_time']:.1f} s")
    print(f"[CV {fold + 1}/{folds}] {'; '.join(filter(None, parts))}")
