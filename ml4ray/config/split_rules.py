"""The settings under `split` that cannot go together."""

from ml4ray.config.schema import Split
from ml4ray.errors import InputError


def check_split(split: Split) -> None:
    """Refuse what can be refused before the data is read."""
    if split.gap is not None and not split.time_column:
        raise InputError("split.gap is a distance in time, so it needs split.time_column.")
