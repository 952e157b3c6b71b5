"""A roster run's fingerprint, and the digests that tell whether a command has been done already.

A search's fingerprint covers the values that change its results, and nothing else. Settings are
taken field by field, so that a later release may add a field, at its default, to a running search.
The version of the search's own logic is `ml4ray.runs.fingerprint.SEARCH_VERSION`.
"""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from ml4ray.automl.problem import Problem
from ml4ray.config.section import Section
from ml4ray.config.specs import Spec, own_libraries
from ml4ray.host.versions import scoring_libraries, scoring_versions
from ml4ray.internals.autogluon import function_of
from ml4ray.runs.fingerprint import Fingerprint, digest, digest_arrays

# A search may be continued with other values of these. The spaces and the splits are covered
# as they turn out, however they were asked for.
_FREE_HPO_KEYS = {"num_trials", "fit_timeout", "spaces"}
_FREE_SPLIT_KEYS = {"holdout_fraction", "out_of_fold"}
_RESOURCE_KEYS = ("max_cpus", "dashboard", "worker_wait", "final_fit")
# These describe a spec, or say which requests it refuses. No trial reads them.
_DESCRIPTIVE_FIELDS = {
    *("name", "title", "summary", "requires", "extra"),
    *("tasks", "monotone", "weights", "cuda", "gpu", "reads_coefficients"),
}
_OWN_MODEL_FIELDS = {"estimator", "frame", "raw_label"}  # covered along with the user's code
_AFTER_THE_SEARCH = {"all_rows"}  # of `Screening`; the log knows those fits by their parameters
_SHARED_MODULES = ("autogluon.tabular", "sklearn", "optuna")


class _Setting(NamedTuple):
    key: str
    value: Any
    at_default: bool = False


def fingerprint_of(problem: Problem) -> Fingerprint:
    """Return what must be the same, or larger, for a command to continue this problem's run."""
    config, dataset, scorer = problem.config, problem.dataset, problem.metric.scorer
    rows, folds = dataset.rows, problem.folds
    fixed: dict[str, Any] = {
        "the data": digest_arrays(rows.X, rows.y, rows.weights),
        "the splits": digest_arrays(*folds.defining),
        "label": dataset.target.name,
        "the classes or the positive class": digest(dataset.target.classes),
        "eval_metric": scorer.name,
        "the metric's code": getattr(function_of(scorer), "source", None),
        "the metric's input": type(scorer).__name__,
        "execution.seed": config.execution.seed,
        "roster.models": sorted(spec.name for spec in problem.specs),
        "roster.monotone_constraints": config.roster.monotone_constraints,
        "hpo.provider": config.hpo.provider,
    }
    if dataset.target.quantiles:
        fixed["quantiles"] = list(dataset.target.quantiles)
    for spec in problem.specs:
        if spec.code:
            fixed[f"the code of {spec.name}"] = spec.code.digest
            fixed[f"the space of {spec.name} / input"] = digest([spec.frame, spec.raw_label])
    if not problem.searched:
        return Fingerprint(fixed, {}, libraries=frozenset())
    # These follow from final-fit settings, which matter to a search only when they change them.
    unit = problem.objective.unit  # rounded, as its last digits may differ between machines
    fixed["the label's unit (engine.standardise_label)"] = f"{unit.origin:.6g}, {unit.scale:.6g}"
    fixed["the trials' cut (engine.tune_threshold)"] = problem.metric.tunes_cut
    device = config.execution.device
    settings = [
        _Setting("execution.device", device, at_default=device == "cpu"),
        *_fields("hpo.", config.hpo, _FREE_HPO_KEYS),
        *_fields("split.", config.split, _FREE_SPLIT_KEYS),
        *(setting for spec in problem.searched for setting in _space(spec)),
    ]
    return Fingerprint(
        fixed | {setting.key: setting.value for setting in settings},
        {"hpo.num_trials": config.hpo.num_trials, "engine.time_limit": config.engine.time_limit},
        frozenset(setting.key for setting in settings if setting.at_default),
        _libraries(problem.searched),
    )


def digests_of(problem: Problem, fingerprint: Fingerprint, given: Any) -> dict[str, str]:
    """Return the digests that run.json keeps. With an equal `request`, nothing is left to do."""
    settings = problem.config.to_dict()
    del settings["decision"]  # another rule needs no other model
    for key in _RESOURCE_KEYS:
        del settings["execution"][key]
    test = problem.test and digest_arrays(problem.test.X, problem.test.y, problem.test.weights)
    versions = scoring_versions(_libraries(problem.specs))
    return {
        "data": fingerprint.fixed["the data"],
        "splits": fingerprint.fixed["the splits"],
        "search": digest(fingerprint.fixed),
        "request": digest([fingerprint.fixed, settings, test, given, versions]),
    }


def _fields(prefix: str, section: Section, but: Collection[str]) -> Iterator[_Setting]:
    changed = section.model_dump(exclude_defaults=True)
    for name, value in section.model_dump(exclude=set(but)).items():
        yield _Setting(prefix + name, value, name not in changed)


def _space(spec: Spec) -> Iterator[_Setting]:
    """Yield a digest for each field of a spec, and for each field over all of its parameters."""
    parts = {"model", "fixed", "parameters", "screening"}
    settings = [
        _Setting("model", spec.model.partition(":")[2]),  # the class, in whichever module
        _Setting("order", [list(spec.fixed), list(spec.parameters)]),
        *_fields("", spec, _DESCRIPTIVE_FIELDS | _OWN_MODEL_FIELDS | parts),
        *(_fields("screening.", spec.screening, _AFTER_THE_SEARCH) if spec.screening else ()),
    ]
    parameters = [*spec.fixed.values(), *spec.parameters.values()]
    for same in zip(*(_fields("parameters.", each, {"why"}) for each in parameters), strict=True):
        keys, values, at_default = zip(*same, strict=True)
        settings.append(_Setting(keys[0], values, all(at_default)))
    for key, value, is_default in settings:
        yield _Setting(f"the space of {spec.name} / {key}", digest(value), is_default)


def _libraries(specs: Collection[Spec]) -> frozenset[str]:
    modules = {*_SHARED_MODULES, *(spec.requires for spec in specs)}
    return scoring_libraries(modules) | own_libraries(specs)
