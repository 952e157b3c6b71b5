"""What becomes of an error in a worker's fit, under scikit-learn's `error_score`."""

import math
import traceback
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

import cloudpickle

from ml4ray.errors import RunError, described
from ml4ray.estimators.arguments import ErrorScore
from ml4ray.estimators.scoring import NoTargetError
from ml4ray.fits.records import Score


def stands_in(error_score: ErrorScore) -> bool:
    """Whether a failed fit gets this score, so that its trial goes on."""
    return error_score != "raise" and math.isfinite(error_score)


def is_fatal(error: Exception, error_score: ErrorScore) -> bool:
    """Whether an error ends the whole search."""
    return error_score == "raise" or isinstance(error, NoTargetError)


def fatal_score(error: Exception) -> Score:
    """Return the score that carries an error to the driver, which raises it and never logs it."""
    pickled = b""
    with suppress(Exception):  # a user's exception may hold anything
        pickled = cloudpickle.dumps(error)
    fatal = pickled, "".join(traceback.format_exception(error))
    return Score("failed", detail={"fatal": fatal}, error=described(error))


def raise_fatal(score: Score) -> None:
    """Raise the error that a score carries, if any. One that cannot be pickled is a `RunError`."""
    if "fatal" not in score.detail:
        return
    pickled, trace = score.detail["fatal"]
    error: Exception = RunError(score.error)
    with suppress(Exception):
        error = cloudpickle.loads(pickled)
    if not isinstance(error, NoTargetError):
        error.add_note(f"It was raised in a worker:\n{trace}")
    raise error


def commonest(errors: Iterable[str | None]) -> str:
    return " ".join(f"{count} said: {error}" for error, count in Counter(errors).most_common(3))
