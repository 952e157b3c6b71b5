"""What `split.gap` may say, and the settings under `split` that cannot go together."""

import re
from typing import NamedTuple

from ml4ray.config.schema import Split
from ml4ray.errors import InputError

# A lone "m" is not here, as it could be minutes or months.
_UNITS = {
    "seconds": ("s", "sec"),
    "minutes": ("min",),
    "hours": ("h", "hr"),
    "days": ("d",),
    "weeks": ("w", "wk"),
    "months": ("mo",),
    "years": ("y", "yr"),
}


class Gap(NamedTuple):
    """A length of time. Without a unit, it is a count of distinct times."""

    size: int
    unit: str | None  # in full, such as "days"


def parse_gap(gap: int | str) -> Gap:
    """Read `3`, `7d` or `2 months`. Raises InputError for anything else."""
    if match := re.fullmatch(r"([0-9]{1,18}) *([a-z]*)", str(gap).strip().lower()):
        size, word = int(match[1]), match[2]
        if not word:
            return Gap(size, None)
        for unit, short in _UNITS.items():
            if word in (unit, unit.removesuffix("s"), *short):
                return Gap(size, unit)
    units = ", ".join(short[0] for short in _UNITS.values())
    raise InputError(
        "split.gap must be a count of distinct times, such as 3, or a whole number and a unit "
        f"({units}), such as 7d; got {gap!r}."
    )


def check_split(split: Split) -> None:
    """Refuse what can be refused before the data is read."""
    if split.gap is None:
        return
    parse_gap(split.gap)
    if not split.time_column:
        raise InputError("split.gap is a distance in time, so it needs split.time_column.")


def check_beside_validation(split: Split) -> None:
    """Refuse the settings that a validation table leaves no room for."""
    if split.fold_column:
        raise InputError(
            "split.fold_column and a validation table both say which rows validate. Give one."
        )
    if split.holdout_fraction:
        raise InputError(
            "With a validation table no rows are held out. Clear split.holdout_fraction, and give "
            "a test table for a score on unseen rows."
        )
