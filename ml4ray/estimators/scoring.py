"""A search's scorers, and the score that it maximises."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import is_classifier, is_regressor
from sklearn.utils.multiclass import type_of_target

from ml4ray.errors import InputError, unknown
from ml4ray.estimators.sample import Sample

Decide = Callable[[Any, Any], Any]  # from a model and X to what a scorer gets as its model
_ALIASES = {
    "mse": "neg_mean_squared_error",
    "rmse": "neg_root_mean_squared_error",
    "mae": "neg_mean_absolute_error",
    "log_loss": "neg_log_loss",
    "pr_auc": "average_precision",
}
_ABOUT_ONE_CLASS = ("f1", "precision", "recall", "jaccard", "average_precision")


class NoTargetError(InputError):
    """There are several scores, and `refit` names none of them."""


@dataclass(frozen=True)
class Scoring:
    """A search's scorers. Each gives one score, or a dict of scores."""

    scorers: dict[str, Any]  # by name; a single one is called "score"
    refit: bool | str  # the name of the score to maximise, or whether one must be named

    @classmethod
    def of(
        cls, scoring: Any, refit: Any, estimator: Any, y: Any, log: Callable[[str], None]
    ) -> Scoring:
        """Build the scorers from `SearchCV`'s arguments. `log` hears of a renamed metric."""
        if isinstance(scoring, list | tuple | set):
            scoring = {name: name for name in sorted(scoring)}
        named = scoring if isinstance(scoring, Mapping) else {"score": scoring}
        if not named:
            raise InputError(f"scoring must name at least one metric; got {scoring!r}.")
        scorers = {name: _scorer(scorer, estimator, y, log) for name, scorer in named.items()}
        must_name = bool(refit) and not callable(refit)
        return cls(scorers, refit if isinstance(refit, str) else must_name)

    @property
    def main(self) -> str:
        """The name of the scorer that gives the score to maximise."""
        return self.target(self.scorers)

    def target(self, names: Collection[str]) -> str:
        """Return which of the named scores the search maximises."""
        if isinstance(self.refit, str) and self.refit in names:
            return self.refit
        if self.refit and len(names) > 1:
            raise NoTargetError(
                f"With several scores, refit must name one of {list(names)}, or be False."
            )
        return next(iter(names))

    def scores(
        self, name: str, model: Any, sample: Sample, decide: Decide | None = None
    ) -> dict[str, float]:
        """Call one scorer on a copy of the sample. `decide` stands in for the model on that X."""
        X, y, params = sample.for_scorer(name)
        model = decide(model, X) if decide else model
        found = self.scorers[name](model, X, *([] if y is None else [y]), **params)
        named = found if isinstance(found, Mapping) else {name: found}
        return {key: float(value) for key, value in named.items()}

    def value(self, model: Any, sample: Sample, decide: Decide | None = None) -> float:
        """Return only the score to maximise."""
        scores = self.scores(self.main, model, sample, decide)
        return scores[self.target(scores)]


def is_standard(scorer: Any) -> bool:
    """Whether a scorer is scikit-learn's own, and so only asks the model for predictions."""
    return type(scorer).__module__.startswith("sklearn.")


def _scorer(name: Any, estimator: Any, y: Any, log: Callable[[str], None]) -> Any:
    if not isinstance(name, str):
        return metrics.check_scoring(estimator, name)
    full = _ALIASES.get(name, name)
    if full not in metrics.get_scorer_names():
        raise unknown("metric", name, [*metrics.get_scorer_names(), *_ALIASES])
    scorer = metrics.get_scorer(full)
    about_classes = scorer._score_func.__module__.endswith(("_classification", "_ranking"))
    if about_classes and is_regressor(estimator):
        raise InputError(f"The metric {name!r} scores classes, and the model is a regressor.")
    kind = type_of_target(y) if is_classifier(estimator) and y is not None else None
    if kind == "binary" and full in _ABOUT_ONE_CLASS:
        scorer._kwargs["pos_label"] = np.unique(y)[-1]
    elif kind == "multiclass" and full in (*_ABOUT_ONE_CLASS[:-1], "roc_auc"):
        weighted = "roc_auc_ovr_weighted" if full == "roc_auc" else f"{full}_weighted"
        log(f"There are several classes, so {name} is scored as {weighted}.")
        return metrics.get_scorer(weighted)
    return scorer
