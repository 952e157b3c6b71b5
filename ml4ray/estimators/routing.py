"""Which of the arguments of `fit` and `score` reach the estimator, the scorers and the splitter.

With scikit-learn's metadata routing, each gets what it requests. Without, the estimator gets all
but `groups`, and a scorer gets `sample_weight` if it has an argument of that name.
"""

import inspect
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from sklearn import get_config
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from ml4ray.errors import unknown
from ml4ray.estimators.sample import Sample


def routing_enabled() -> bool:
    return get_config()["enable_metadata_routing"]


@dataclass(frozen=True)
class Router:
    """Routes the arguments of one search, which has an `estimator` and a `cv`."""

    search: Any
    scorers: Mapping[str, Any]

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the requests of the search's parts, in scikit-learn's terms."""
        fitting = MethodMapping().add(caller="fit", callee="fit")
        scoring = MethodMapping().add(caller="fit", callee="score")
        scoring.add(caller="score", callee="score")
        splitting = MethodMapping().add(caller="fit", callee="split")
        search, scorers = self.search, {_key(name): s for name, s in self.scorers.items()}
        outer_cv = getattr(search, "outer_cv", None)
        return (
            MetadataRouter(owner=search)
            .add(estimator=search.estimator, method_mapping=fitting)
            .add(**scorers, method_mapping=scoring)
            .add(splitter=search.cv, outer_splitter=outer_cv, method_mapping=splitting)
        )

    def for_fit(self, sample: Sample, groups: Any) -> tuple[Sample, dict[str, Any]]:
        """Return the sample with its `params` routed, and the splitters' arguments."""
        if not routing_enabled():
            _check_prefixes(self.search.estimator, sample.params)
            return replace(sample, score_params=self._weights(sample.params)), {"groups": groups}
        router, given = self.get_metadata_routing(), dict(sample.params)
        if groups is not None and router.consumes("fit", ["groups"]):
            given["groups"], groups = groups, None
        routed = process_routing(router, "fit", **given)
        for_splitters = {"groups": groups, **routed.outer_splitter.split, **routed.splitter.split}
        params = dict(routed.estimator.fit)
        return replace(sample, params=params, score_params=self._by_scorer(routed)), for_splitters

    def for_scoring(self, sample: Sample) -> Sample:
        """Return a sample that is only scored, with its `params` routed to the scorers."""
        if routing_enabled():
            routed = process_routing(self.get_metadata_routing(), "score", **sample.params)
            return Sample(sample.X, sample.y, score_params=self._by_scorer(routed))
        for name in sample.params.keys() - {"sample_weight"}:
            raise unknown("argument for scoring without metadata routing:", name, ["sample_weight"])
        return Sample(sample.X, sample.y, score_params=self._weights(sample.params))

    def _by_scorer(self, routed: Any) -> dict[str, dict[str, Any]]:
        found = {name: dict(routed[_key(name)].score) for name in self.scorers}
        return {name: params for name, params in found.items() if params}

    def _weights(self, params: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
        if params.get("sample_weight") is None:
            return {}
        takers = [name for name, scorer in self.scorers.items() if _takes_weights(scorer)]
        for name in (name for name in self.scorers if name not in takers):
            warnings.warn(
                f"The scorer {self.scorers[name]!r} has no sample_weight argument, so its scores "
                "are not weighted.",
                stacklevel=2,
            )
        return {name: {"sample_weight": params["sample_weight"]} for name in takers}


def _key(scorer: str) -> str:
    return "scorer" if scorer == "score" else f"scorer {scorer}"


def _takes_weights(scorer: Any) -> bool:
    if hasattr(scorer, "_accept_sample_weight"):
        return scorer._accept_sample_weight()
    return "sample_weight" in inspect.signature(scorer).parameters


def _check_prefixes(estimator: Any, params: Mapping[str, Any]) -> None:
    if type(estimator) is Pipeline:
        for step, nested, _ in (name.partition("__") for name in params):
            if nested and step not in estimator.named_steps:
                raise unknown("step in an argument of fit:", step, estimator.named_steps)


def step_arguments(
    pipeline: Pipeline, step: str, method: str, params: Mapping[str, Any]
) -> dict[str, Any]:
    """Return what one method of a step gets, when its pipeline is fitted with `params`.

    Without metadata routing that is every `step__name`, and for the last step every plain name.
    """
    if not params:
        return {}
    if routing_enabled():
        return dict(process_routing(pipeline, "fit", **params)[step][method])
    prefix, last = f"{step}__", step == pipeline.steps[-1][0]
    return {
        name.removeprefix(prefix): value
        for name, value in params.items()
        if method != "transform" and (name.startswith(prefix) or (last and "__" not in name))
    }
