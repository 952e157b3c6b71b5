"""Before the search: the run's fingerprints, its features, and what the user should know."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from ml4ray.data.leaks import suspected_leaks
from ml4ray.engine.problem import Problem
from ml4ray.errors import listed
from ml4ray.runs.folder import in_ray_job
from ml4ray.runs.journal import Journal
from ml4ray.runs.question import Question, digest, digest_arrays
from ml4ray.versions import package_versions

if TYPE_CHECKING:
    from ml4ray.engine.features import Features
    from ml4ray.engine.trials import TrialEvaluator

AUDIT_ROWS = 10_000
# A run may be continued with other values of these.
_FREE_HPO_KEYS = {"num_trials", "fit_timeout", "spaces"}
_RESOURCE_KEYS = ("max_cpus", "dashboard", "worker_wait")


def question_of(problem: Problem) -> Question:
    config, dataset, scorer = problem.config, problem.dataset, problem.metric.scorer
    rows = dataset.rows
    fixed: dict[str, Any] = {
        "the data": digest_arrays(rows.X, rows.y, rows.weights),
        "the splits": digest_arrays(dataset.holdout, *(fold.val for fold in problem.folds)),
        "label": dataset.target.name,
        "the classes or the positive class": digest(dataset.target.classes),
        "eval_metric": scorer.name,
        "the metric's code": getattr(scorer._score_func, "source", None),
        "the metric's input": type(scorer).__name__,
        "execution.seed": config.execution.seed,
        "roster.models": sorted(spec.name for spec in problem.specs),
        "roster.monotone_constraints": config.roster.monotone_constraints,
        "hpo.provider": config.hpo.provider,
    }
    if not problem.searched:
        return Question(fixed, {})
    fixed |= {
        f"hpo.{key}": value for key, value in config.hpo.model_dump(exclude=_FREE_HPO_KEYS).items()
    }
    fixed |= {f"the space of {spec.name}": digest(spec.model_dump()) for spec in problem.searched}
    fixed["Optuna's version"] = package_versions()["optuna"].rpartition(".")[0]
    return Question(
        fixed,
        {"hpo.num_trials": config.hpo.num_trials, "engine.time_limit": config.engine.time_limit},
    )


def fingerprints_of(problem: Problem, question: Question, winners: Any) -> dict[str, str]:
    """`request` covers all that the published run depends on: with it equal, nothing is to do."""
    settings = problem.config.to_dict()
    for key in _RESOURCE_KEYS:
        del settings["execution"][key]
    test = problem.test and digest_arrays(problem.test.X, problem.test.y, problem.test.weights)
    return {
        "data": question.fixed["the data"],
        "splits": question.fixed["the splits"],
        "search": digest(question.fixed),
        "request": digest([question.fixed, settings, test, winners]),
    }


def announce(problem: Problem, journal: Journal) -> None:
    for note in problem.notes():
        journal.note(note)
    for warning in (*problem.warnings(), *suspected_leaks(problem.dataset)):
        journal.warn(warning)
    if in_ray_job() and journal.claim.store.local:
        journal.note(
            f"Unless {journal.claim.store.location} is on shared or persistent storage, this run "
            "would not survive the loss of the head. A URI such as s3://bucket/run would."
        )


@dataclass
class Generated:
    features: "Features"
    evaluator: "TrialEvaluator | None"  # if there is a search, until it is in the object store


def generate_features(problem: Problem) -> Generated:
    """Fit the generator on the tuning rows, and lay those out for the trials."""
    # Importing AutoGluon here, in the background, overlaps the start of Ray.
    from ml4ray.engine.features import Features
    from ml4ray.engine.trials import TrialEvaluator, arrange

    dataset = problem.dataset
    features = Features(dataset.schema, readable=any(spec.glass_box for spec in problem.specs))
    order, folds = arrange(dataset.tuning, problem.folds + problem.spare_folds)
    rows = dataset.rows.take(order)
    rows = replace(rows, X=features.fit_transform(rows.X))
    specs = {spec.name: spec for spec in problem.searched}
    for spec in problem.specs:
        spec.model_class()
    if not specs:
        return Generated(features, None)
    audit = dataset.rows.take(
        dataset.holdout[:: max(1, math.ceil(len(dataset.holdout) / AUDIT_ROWS))]
    )
    audit = replace(audit, X=features.transform(audit.X)) if len(audit) else audit
    seed = problem.config.execution.seed
    return Generated(
        features,
        TrialEvaluator(
            rows,
            folds[: len(problem.folds)],
            audit,
            features.feature_metadata,
            dataset.target,
            problem.metric,
            specs,
            seed,
            folds[len(problem.folds) :],
        ),
    )


def report_unused(problem: Problem, features: "Features", journal: Journal) -> None:
    if unused := [
        name for name in problem.dataset.schema.names if name not in features.features_in
    ]:
        journal.note(
            f"Dropped, as they repeat another column or hardly vary: {listed(unused, 50)}."
        )
