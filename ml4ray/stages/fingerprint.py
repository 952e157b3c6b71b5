"""What a roster run asks, and the digests that tell whether it has been answered."""

from typing import Any

from ml4ray.engine.problem import Problem
from ml4ray.runs.question import Question, digest, digest_arrays
from ml4ray.versions import package_versions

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
