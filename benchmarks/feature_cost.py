"""The time that splits, rules, intervals and own models add to a run, apart from their fits."""

import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from unittest.mock import patch

from benchmarks import common, datasets
from ml4ray import fit_pipeline
from ml4ray.automl import publishing
from ml4ray.automl.problem import Problem

FLIGHTS = replace(datasets.DATASETS["flights"], time=None)
SIZES = {"small": 100, "large": 1}  # every so many-th flight
LIMIT = 45
OWN = "{estimator: sklearn.linear_model.SGDClassifier, fixed: {loss: {value: log_loss}}, %s}"
FEATURES = {
    "Group, time and gap; costs by amount": [
        *("split.group_column=dest", "split.time_column=time_hour", "split.gap=7d"),
        "decision.costs={false_positive: 200, false_negative: distance}",
    ],
    "Fold column; decision.metric": ["split.fold_column=fold", "decision.metric=mcc"],
    "Validation table; min_precision": ["decision.min_precision=0.5"],
    "Poisson loss; intervals": ["problem_type=regression", "eval_metric=poisson"],
    "Quantiles; intervals": ["problem_type=quantile"],
    "Own model": [
        "roster.models=[GBM, sgd]",
        "hpo.spaces.sgd=" + OWN % "parameters: {alpha: {range: [1.0e-5, 0.1], log: true}}",
    ],
}


def measure(feature, step):
    """Time a run, and within it the checks and splits of its request and its rule or intervals."""
    train, test = (part[::step] for part in datasets.load(FLIGHTS))
    label, validation = FLIGHTS.target, test if feature.startswith("Validation") else None
    if feature.startswith("Fold"):
        train = train.assign(fold=train["day"] % 5)
    if feature.endswith("intervals"):
        label, train, test = "distance", *(t.drop(columns="dest") for t in (train, test))
    limit = f"engine.time_limit={LIMIT}"
    config = common.config_for(FLIGHTS, "tuned_ensemble", limit, *FEATURES[feature])
    plain = common.config_for(FLIGHTS, "tuned_ensemble")
    usual = min(common.timed(lambda: Problem.of(train, FLIGHTS.target, plain)) for _ in range(2))
    spent = []

    def timed(function, *arguments):
        begun = time.perf_counter()
        result = function(*arguments)
        spent.append(time.perf_counter() - begun)
        return result

    with ExitStack() as stack:
        for owner, name in ((Problem, "of"), (publishing, "decide"), (publishing, "fit_intervals")):
            stack.enter_context(patch.object(owner, name, partial(timed, getattr(owner, name))))
        run = fit_pipeline(train, label, config, validation=validation)
    calls = [run.predict_proba, run.predict] if run.classes else [run.predict, run.predict_interval]
    bare, full = (min(common.timed(partial(call, test)) for _ in range(2)) for call in calls)
    found = {"rows": len(train), "run": run.record["seconds"], "added": sum(spent) - usual}
    return found | {"predicting": full / bare}


def main():
    results, rows = [], [["Feature", "Rows", "Run", "Added", "Share", "Predicting"]]
    for feature in FEATURES:
        for size, step in SIZES.items():
            found = common.once(f"feature_cost/{feature}/{size}", partial(measure, feature, step))
            results.append(found)
            times = f"{found['run']:.0f} s", f"{found['added']:.2f} s"
            shares = f"{found['added'] / found['run']:.1%}", f"{found['predicting']:.2f}x"
            rows.append([feature, f"{found['rows']:,}", *times, *shares])
    common.write_section("feature_cost", common.markdown(rows), results)


if __name__ == "__main__":
    main()
