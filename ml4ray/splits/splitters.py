"""scikit-learn's splitters as lists of `Fold`, for `SearchCV` and recipes."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from sklearn import model_selection
from sklearn.base import is_classifier
from sklearn.utils import _safe_indexing, resample
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import _check_method_params

from ml4ray.errors import InputError
from ml4ray.splits.policy import Fold

_ORDINARY = ("KFold", "StratifiedKFold", "ShuffleSplit", "StratifiedShuffleSplit")
_ONE_LABEL = ("binary", "multiclass")


def folds_of(
    estimator: Any,
    X: Any,
    y: Any,
    params: Mapping[str, Any],
    cv: Any,
    rows: np.ndarray | None = None,
) -> list[Fold]:
    """Run a `cv` on all rows, or only on `rows`, and return positions among all of them.

    `params`, such as `groups`, go to the splitter.
    """
    if rows is not None:
        own = y if y is None else _safe_indexing(y, rows), _check_method_params(X, params, rows)
        inner = folds_of(estimator, _safe_indexing(X, rows), *own, cv)
        return [Fold(rows[train], rows[val]) for train, val in inner]
    splitter = model_selection.check_cv(cv, y, classifier=is_classifier(estimator))
    try:
        folds = [Fold(*map(_positions, sides)) for sides in splitter.split(X, y, **params)]
    except ValueError as error:
        raise InputError(str(error)) from None
    if not folds:
        raise InputError("cv gives no splits. A generator can be used only once.")
    return folds


def _positions(rows: Any) -> np.ndarray:
    rows = np.asarray(rows)
    return np.flatnonzero(rows) if rows.dtype == bool else rows


def subsample(
    rows: np.ndarray, share: float, seed: int | None, labels: np.ndarray | None
) -> np.ndarray:
    """Draw a share of the rows as scikit-learn's halving searches do, but lose no class.

    `labels` holds the class of every row of the whole sample. A class that the draw missed gets
    one row, in place of a row whose class has others.
    """
    if not len(rows):
        return rows
    size = max(1, int(share * len(rows)))
    drawn = resample(rows, replace=False, random_state=seed, n_samples=size)
    if labels is None:
        return drawn
    present, firsts = np.unique(labels[drawn], return_index=True)
    others = resample(rows, replace=False, random_state=seed)
    others = others[~np.isin(labels[others], present)]
    added = others[np.unique(labels[others], return_index=True)[1]]
    spare = np.delete(np.arange(size), firsts)[::-1]
    return np.concatenate([np.delete(drawn, spare[: len(added)]), added])


def class_codes(estimator: Any, y: Any) -> np.ndarray | None:
    """Number each row's class, if the estimator is a classifier of one label a row."""
    if not is_classifier(estimator) or y is None or type_of_target(y) not in _ONE_LABEL:
        return None
    return np.unique(np.ravel(y), return_inverse=True)[1]


def replaced_by_validation(cv: Any) -> bool:
    """Whether a given validation set scores the candidates in place of these folds."""
    if isinstance(cv, ForwardSplit | model_selection.TimeSeriesSplit):
        return not (cv.gap or cv.max_train_size or cv.test_size)
    return cv is None or isinstance(cv, int) or type(cv).__name__ in _ORDINARY


def check_classes(splits: list[Fold], y: Any) -> None:
    """Raise an InputError if a side of some fold lacks a class."""
    if type_of_target(y) not in _ONE_LABEL:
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

    __metadata_request__split = {"groups": True}

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Fold]:
        given = np.arange(len(X)) if groups is None else groups
        times, rank = np.unique(given, return_inverse=True)
        for earlier, later in super().split(times):
            yield Fold(*(np.flatnonzero(np.isin(rank, side)) for side in (earlier, later)))
