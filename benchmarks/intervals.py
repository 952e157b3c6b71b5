"""What prediction intervals cover on test rows, and whether they are wider where errors are."""

import sys
from functools import partial

import numpy as np

from benchmarks import common, datasets, losses, periods
from ml4ray import fit_pipeline

COVERAGES = (0.8, 0.9)
ENTRIES = (
    *(entry for entry in datasets.ENTRIES if entry.task == "regression"),
    *(losses.VISITS, losses.SPENDING),
    *(entry for entry in periods.ENTRIES if entry.name in ("chicago", "births", "hotel")),
)
# One has no holdout and may ship bags. The other has a holdout, and ships one refitted model.
PRESETS = ("tuned_ensemble", "tuned_single")


def measure(entry, preset):
    train, test = datasets.load(entry)
    config = common.config_for(entry, preset, "hpo.num_trials=10", "engine.time_limit=30")
    run = fit_pipeline(train, entry.target, config)
    found = {"rows": len(test), "backtests": run.record["interval_backtests"]}
    for coverage in COVERAGES:
        interval = run.predict_interval(test, coverage)
        found[str(coverage)] = test[entry.target].between(interval.lower, interval.upper).mean()
    errors = (test[entry.target] - interval.prediction).abs().to_numpy()
    narrow, _, wide = np.array_split(np.argsort((interval.upper - interval.lower).to_numpy()), 3)
    return found | {"wide": errors[wide].mean() / errors[narrow].mean()}


def main(names=()):
    results, rows = [], [["Table", "Test rows", "Noise"]]
    rows[0] += [f"{preset}: 80%, 90%, ratio" for preset in PRESETS] + ["Backtests: 80%, 90%"]
    for entry in (entry for entry in ENTRIES if entry.name in names or not names):
        found = [
            common.once(f"intervals/{entry.name}/{preset}", partial(measure, entry, preset))
            for preset in PRESETS
        ]
        results += found
        count, backtests = found[0]["rows"], found[0]["backtests"].values()
        cells = [f"{f['0.8']:.1%}, {f['0.9']:.1%}, {f['wide']:.1f}" for f in found]
        reached = ", ".join(f"{np.mean(shares):.1%}" for shares in backtests)
        rows.append([entry.name, f"{count:,}", f"{0.4 / count**0.5:.1%}", *cells, reached])
    common.write_section("intervals", common.markdown(rows), results)


if __name__ == "__main__":
    main(sys.argv[1:])
