"""Each booster trained on the loss that fits a metric, against the same one on squared error."""

import sys
from dataclasses import replace
from functools import partial

from benchmarks import common, datasets
from benchmarks.datasets import Entry
from ml4ray import fit_pipeline

VISITS = Entry(
    "doctor_visits",
    "COUNT/rwm5yr",
    "docvis",
    "regression",
    credit="German Socio-Economic Panel; Hilbe (2011), Negative Binomial Regression",
    group="id",
)
OFFICE = Entry(
    "office_visits",
    "AER/NMES1988",
    "visits",
    "regression",
    credit="US National Medical Expenditure Survey; Deb and Trivedi (1997)",
)
VOTES = Entry(
    "movie_votes",
    "ggplot2movies/movies",
    "votes",
    "regression",
    credit="IMDb, via the ggplot2movies R package",
    drop=("title", *(f"r{n}" for n in range(1, 11))),
    prepare=lambda df: df[::4],
)
SPENDING = Entry(
    "medical_spending",
    "Ecdat/MedExp",
    "med",
    "regression",
    credit="RAND Health Insurance Experiment; Deb and Trivedi (2002)",
)
SECONDS = replace(
    datasets.DATASETS["check_times"],
    name="check_seconds",
    target="check_time",
    drop=("package", "status"),
    prepare=lambda df: df[df["check_time"] > 0],
)
CASES = (
    (VISITS, "poisson_deviance"),
    (OFFICE, "poisson_deviance"),
    (VOTES, "poisson_deviance"),
    (SPENDING, "tweedie_deviance"),
    (SECONDS, "gamma_deviance"),
    (SPENDING, "mae"),
    (SECONDS, "mae"),
    (datasets.DATASETS["concrete"], "mae"),
    (SPENDING, "rmsle"),
    (SECONDS, "rmsle"),
)
SQUARED = {
    "GBM": "objective.value=l2",
    "XGB": "objective.value=reg:squarederror",
    "CAT": "loss_function.value=RMSE",
}


def test_losses(entry, metric, spec):
    """Return the test loss of a bag that trains on the metric's loss, and on squared error."""
    train, test = datasets.files(entry)
    shared = [f"eval_metric={metric}", f"roster.models=[{spec}]", "execution.final_fit=head"]
    shared += ["engine.refit_full=false", "hpo.spaces.CAT.fixed.iterations.value=2000"]
    found = {}
    for arm, own in (("fitting", []), ("squared", [f"hpo.spaces.{spec}.fixed.{SQUARED[spec]}"])):
        config = common.config_for(entry, "untuned_ensemble", *shared, *own)
        found[arm] = fit_pipeline(train, entry.target, config, test=test).test["value"]
    return found


def main(names=()):
    results, rows = [], [["Table", "Metric", "LightGBM", "XGBoost", "CatBoost"]]
    for entry, metric in CASES:
        if not names or {entry.name, metric} & set(names):
            found = [
                common.once(
                    f"losses/{entry.name}/{metric}/{spec}",
                    partial(test_losses, entry, metric, spec),
                )
                for spec in SQUARED
            ]
            results += found
            changes = (f"{each['fitting'] / each['squared'] - 1:+.1%}" for each in found)
            rows.append([entry.name, metric, *changes])
    common.write_section("losses", common.markdown(rows), results)


if __name__ == "__main__":
    main(sys.argv[1:])
