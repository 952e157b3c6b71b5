"""The light form of one fit, for each family that has one."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ml4ray.inference.boosters import CatBoostTrees, LightGbmTrees, XgboostTrees
from ml4ray.inference.inputs import Inputs, Lookup, Means, Pairs
from ml4ray.inference.linear import LinearTerms
from ml4ray.inference.links import Link
from ml4ray.inference.model import Learner
from ml4ray.inference.network import Layers
from ml4ray.internals.autogluon import FitInternals, OneHot
from ml4ray.models.label_columns import LabelColumns
from ml4ray.models.network import MAX_LOG
from ml4ray.models.pairs import Pair, with_pairs

_LINKS: dict[str, Link] = {"binary": "logistic", "multiclass": "softmax"}


@dataclass(frozen=True)
class Layout:
    """Where each feature is in the encoder's matrix, and a row that has the features' types."""

    places: dict[str, int]
    blank: pd.DataFrame

    def of(self, names: Iterable[str]) -> np.ndarray:
        return np.array([self.places[name] for name in names], np.intp)

    def levels(self, name: str) -> pd.Index:
        return self.blank[name].cat.categories

    def columns_of_levels(self, one_hot: OneHot) -> list[Lookup]:
        """Return each level's column in a one-hot matrix, or -1, by showing it every level."""
        sizes = [len(self.levels(name)) + 1 for name in one_hot.names]
        if not sizes:
            return []
        codes, frame = np.arange(max(sizes)), {}
        for name, size in zip(one_hot.names, sizes, strict=True):
            frame[name] = pd.Categorical.from_codes(codes % size - 1, self.levels(name))
        rows, columns = one_hot.transform(pd.DataFrame(frame)).nonzero()
        found = np.full((len(sizes), len(codes)), -1, np.int32)
        found[np.cumsum(one_hot.widths).searchsorted(columns, "right"), rows] = columns
        tables = zip(one_hot.names, found, sizes, strict=True)
        return [Lookup(self.places[name], own[:size].copy()) for name, own, size in tables]


def light_fit(model: Any, layout: Layout) -> Learner | None:
    """Return None for any other class, also a subclass, which may predict in its own way."""
    convert = _BY_CLASS.get(f"{type(model).__module__}:{type(model).__name__}")
    inside = FitInternals(model)
    return convert(model, inside, layout) if convert and not inside.generates_features() else None


def _inputs(
    inside: FitInternals, layout: Layout, pairs: Sequence[Pair], added: LabelColumns
) -> tuple[Inputs, list[str]]:
    """Return a fit's inputs, and their names."""
    columns = inside.columns()
    frame = with_pairs(layout.blank[list(columns.values())].set_axis(columns, axis=1), pairs)
    place = frame.columns.get_loc
    by_operation = []
    for operation in dict.fromkeys(pair.operation for pair in pairs):
        own = [at for at, pair in enumerate(pairs) if pair.operation == operation]
        left, right = np.array([list(map(place, pairs[at].columns)) for at in own]).T
        by_operation.append(Pairs(operation, left, right, np.array(own)))
    means = tuple(
        Means(tuple(map(place, term.names)), term.edges, table.T.reshape(-1, *term.sizes))
        for term, table in zip(added.terms, added.means, strict=True)
    )
    names = list(added(frame))
    kept = np.array([place(name) for name in names if name in frame], np.intp)
    return Inputs(layout.of(columns.values()), tuple(by_operation), means, kept), names


def _lightgbm(model: Any, inside: FitInternals, layout: Layout) -> Learner:
    inputs, _ = _inputs(inside, layout, model.pairs, model.label_columns)
    boosters = model.model if isinstance(model.model, list) else [model.model]
    return LightGbmTrees(inputs, tuple(each.model_to_string() for each in boosters))


def _xgboost(model: Any, inside: FitInternals, layout: Layout) -> Learner:
    saved, names = bytes(model.model.save_raw()), list(inside.columns())
    if (one_hot := inside.xgboost_one_hot()) is None:
        return XgboostTrees(saved, layout.of(names))
    picked = layout.of(name for name in names if name not in one_hot.names)
    lookups, sparse = layout.columns_of_levels(one_hot), not model.params_aux.get("monotone")
    return XgboostTrees(saved, picked, tuple(lookups), sum(one_hot.widths), sparse)


def _catboost(model: Any, inside: FitInternals, layout: Layout) -> Learner:
    spelt = inside.catboost_levels()
    numbers = [name for name in inside.columns() if name not in spelt]
    categories = tuple(
        Lookup(layout.places[name], np.array([b"%d" % code for code in codes], object))
        for name, own in spelt.items()
        for codes in [(own.get(level, len(own)) for level in ["__NaN__", *layout.levels(name)])]
    )
    classifies, names = model.problem_type in _LINKS, (numbers, list(spelt))
    return CatBoostTrees(model.model, classifies, layout.of(numbers), categories, names)


def _linear(model: Any, inside: FitInternals, layout: Layout) -> Learner | None:
    steps, one_hot = inside.linear_steps()
    if not steps.keys() <= {"cont", "skew"}:
        return None
    weights = np.atleast_2d(model.model.coef_).T
    levels = [
        # Row -1 is for the levels that have no column.
        Lookup(at, np.where(columns[:, None] < 0, 0, weights[columns]))
        for at, columns in layout.columns_of_levels(one_hot)
    ]
    slopes, intercepts = weights[sum(one_hot.widths) :].copy(), model.model.intercept_
    names: list[str] = []
    fillers, quantiles = [], {}
    for kind, ((imputer, scaler), columns) in steps.items():
        if kind == "skew":
            quantiles = dict(enumerate(scaler.quantiles_.T, start=len(names)))
        else:  # these come first
            slopes[: len(columns)] /= scaler.scale_[:, None]
            intercepts = intercepts - scaler.mean_ @ slopes[: len(columns)]
        names += columns
        fillers += list(imputer.statistics_)
    link = _LINKS.get(model.problem_type, "identity")
    terms = np.array(fillers, float), slopes, np.atleast_1d(intercepts), tuple(levels)
    return LinearTerms(layout.of(names), *terms, link, quantiles)


def _glm(model: Any, inside: FitInternals, layout: Layout) -> Learner:
    scaler, estimator = model.model
    weights = (np.atleast_2d(estimator.coef_) / scaler.scale_).T
    intercepts = np.atleast_1d(estimator.intercept_) - scaler.mean_ @ weights
    (medians, commonest), levels = model.encoding, []
    at = len(medians)
    for name, common in commonest.items():
        table = np.zeros((len(layout.levels(name)) + 1, weights.shape[1]))
        table[layout.levels(name).get_indexer(list(common)) + 1] = weights[at : at + len(common)]
        levels.append(Lookup(layout.places[name], table))
        at += len(common)
    logarithmic = model.problem_type == "regression" and _has_log_link(estimator)
    link: Link = "exp" if logarithmic else _LINKS.get(model.problem_type, "identity")
    terms = medians.to_numpy(float), weights[: len(medians)], intercepts, tuple(levels)
    return LinearTerms(layout.of(medians.index), *terms, link, {})


def _has_log_link(estimator: Any) -> bool:
    return estimator.link == "log" or (estimator.link == "auto" and estimator.power > 0)


def _network(model: Any, inside: FitInternals, layout: Layout) -> Learner:
    (inputs, names), basis = _inputs(inside, layout, (), model.label_columns), model.basis
    places = {name: at for at, name in enumerate(names)}
    # `Basis` keeps each number's columns together, and `Layers` each kind of column.
    kinds, ramps, gaps = [], [], []
    for at, number in enumerate(basis.numbers.values()):
        knots = number.knots if len(number.knots) > 2 else number.knots[:1]
        ramps += [(at, *ramp) for ramp in zip(knots, np.diff(knots), strict=False)]
        gaps += [at] * number.has_gaps
        kinds += [0, *[1] * (len(knots) - 1), *[2] * number.has_gaps]
    levels = [(places[name], level) for name, kept in basis.levels.items() for level in kept]
    order = np.argsort(kinds + [3] * len(levels), kind="stable")
    scales, first, *others = model.model.views(model.model.values)
    ramped, starts, lengths = np.array(ramps, float).reshape(-1, 3).T
    categories, wanted = np.array(levels, np.intp).reshape(-1, 2).T
    logarithmic = model.loss and model.loss.power
    return Layers(
        inputs,
        numbers=np.array([places[name] for name in basis.numbers], np.intp),
        medians=np.array([number.median for number in basis.numbers.values()]),
        spreads=np.array([number.spread for number in basis.numbers.values()]),
        ramps=(ramped.astype(np.intp), starts, lengths),
        gaps=np.array(gaps, np.intp),
        levels=(categories, wanted),
        middle=model.middle[order],
        weights=(scales[order], first[order], *others),
        link="exp" if logarithmic else _LINKS.get(model.problem_type, "identity"),
        largest_margin=MAX_LOG if logarithmic else np.inf,
        unit=getattr(model, "unit", (0, 1)),
    )


# By name, so that converting a model imports no library that it does not use.
_BY_CLASS: dict[str, Callable[[Any, FitInternals, Layout], Learner | None]] = {
    "ml4ray.models.lightgbm:LightGBM": _lightgbm,
    "ml4ray.models.xgboost:XGBoost": _xgboost,
    "ml4ray.models.catboost:CatBoost": _catboost,
    "ml4ray.models.linear:Linear": _linear,
    "ml4ray.models.glm:Glm": _glm,
    "ml4ray.models.network:Network": _network,
}
