"""Folds, frozen and checked before any fit."""

from typing import Any

import numpy as np
from sklearn import model_selection
from sklearn.base import is_classifier
from sklearn.utils import _safe_indexing
from sklearn.utils.multiclass import type_of_target

from ml4ray.errors import InputError
from ml4ray.estimators.evaluator import Split
from ml4ray.estimators.pipelines import Sample

_ORDINARY = ("KFold", "StratifiedKFold", "ShuffleSplit", "StratifiedShuffleSplit")


def freeze(
    cv: Any, estimator: Any, sample: Sample, groups: Any, rows: np.ndarray | None = None
) -> list[Split]:
    """Split the sample, or only its `rows`, and return positions in the whole sample."""
    if rows is not None:
        inner = freeze(
            cv,
            estimator,
            sample.take(rows),
            None if groups is None else _safe_indexing(groups, rows),
        )
        return [(rows[train], rows[val]) for train, val in inner]
    splitter = model_selection.check_cv(cv, sample.y, classifier=is_classifier(estimator))
    try:
        splits = [
            (_positions(a), _positions(b)) for a, b in splitter.split(sample.X, sample.y, groups)
        ]
    except ValueError as error:
        raise InputError(str(error)) from None
    if not splits:
        raise InputError("cv gives no splits. A generator can be used only once.")
    return splits


def _positions(rows: Any) -> np.ndarray:
    rows = np.asarray(rows)
    return np.flatnonzero(rows) if rows.dtype == bool else rows


def yields_to_validation(cv: Any) -> bool:
    """Whether a given validation set scores the candidates in place of these folds."""
    if isinstance(cv, ForwardSplit | model_selection.TimeSeriesSplit):
        return not (cv.gap or cv.max_train_size or cv.test_size)
    return cv is None or isinstance(cv, int) or type(cv).__name__ in _ORDINARY


def check_classes(splits: list[Split], y: Any) -> None:
    if type_of_target(y) not in ("binary", "multiclass"):
        return
    y = np.asarray(y)
    for number, sides in enumerate(splits, start=1):
        for side, rows in zip(("training", "validation"), sides, strict=True):
            if len(absent := np.setdiff1d(y, y[rows])):
                raise InputError(
                    f"The {side} rows of fold {number} lack a class ({absent[0]}). "
                    "Use fewer folds, or stratified ones."
                )


class ForwardSplit(model_selection.TimeSeriesSplit):
    """A time series split over distinct times, given as `groups`, so that ties stay together.

    `gap`, `max_train_size` and `test_size` count distinct times.
    """

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Any:
        times, rank = np.unique(
            np.arange(len(X)) if groups is None else groups, return_inverse=True
        )
        for earlier, later in super().split(times):
            yield np.flatnonzero(np.isin(rank, earlier)), np.flatnonzero(np.isin(rank, later))
