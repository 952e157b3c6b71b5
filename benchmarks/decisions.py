"""What each decision rule reaches on test rows, beside the result that its run quotes."""

import numpy as np

from benchmarks import common, datasets
from ml4ray import decide, fit_pipeline

TABLES = ("loans", "caravan", "credit", "vote2016")
# Each rule, and the figure that it is about.
RULES = {
    "Cost per row, at 1 to 9": ({"costs": {"false_positive": 1, "false_negative": 9}}, "value"),
    "F1": ({"metric": "f1"}, "value"),
    "Recall, at least 0.8": ({"min_recall": 0.8}, "recall"),
    "Precision, at least asked": (None, "precision"),
    "Flagged share, 0.05": ({"flag_share": 0.05}, "flagged"),
}
PRECISIONS = {"loans": 0.15, "caravan": 0.2, "credit": 0.7, "vote2016": 0.9}


def measure(name):
    entry = datasets.DATASETS[name]
    train, test = datasets.load(entry)
    config = common.config_for(entry, "tuned_ensemble", "hpo.num_trials=10", "engine.time_limit=30")
    run, found = fit_pipeline(train, entry.target, config, test=test), {}
    for title, (rule, figure) in RULES.items():
        decision = decide(run, rule or {"min_precision": PRECISIONS[name]}).decision
        found[title] = [decision[rows][figure] for rows in ("held_out", "test")]
        found.setdefault("constant", decision["test"]["constant"])
    positive = test[entry.target] == run.positive_class
    flagged = run.predict_proba(test)[run.positive_class] > 0.5
    return found | {"at_half": np.mean((flagged & ~positive) + 9 * (positive & ~flagged))}


def main():
    results = [common.once(f"decisions/{name}", lambda n=name: measure(n)) for name in TABLES]
    rows = [["Quoted, test", *TABLES]]
    rows += [[t, *(f"{r[t][0]:.3f}, {r[t][1]:.3f}" for r in results)] for t in RULES]
    rows.insert(2, ["Test cost at a cut of 0.5", *(f"{r['at_half']:.3f}" for r in results)])
    rows.insert(3, ["Test cost of the best constant", *(f"{r['constant']:.3f}" for r in results)])
    rows.insert(-1, ["The precision asked", *PRECISIONS.values()])
    common.write_section("decisions", common.markdown(rows), results)


if __name__ == "__main__":
    main()
