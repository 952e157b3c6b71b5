"""What a run tells its observers as it goes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

Kind = Literal["stage", "optuna_trial", "progress", "warning", "note"]


@dataclass(frozen=True)
class Event:
    """One thing that happened, `seconds` after the run began. docs/python.md lists the kinds."""

    kind: Kind
    seconds: float
    data: dict[str, Any] = field(default_factory=dict)


Observer = Callable[[Event], None]
