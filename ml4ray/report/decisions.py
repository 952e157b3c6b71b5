"""What the report says of a classification's decisions. `ml4ray decide` writes it anew."""

from typing import Any

import numpy as np

from ml4ray.data.dataset import Rows
from ml4ray.report import decision_charts, summary
from ml4ray.review.cuts import Cuts
from ml4ray.scoring.rule import Rule
from ml4ray.scoring.thresholds import DEFAULT_CUT
from ml4ray.scoring.unseen import Unseen


def decisions(record: dict[str, Any], held_out: Unseen, codes: np.ndarray | None) -> dict[str, Any]:
    """Return the template's values. `codes` are the held-out rows' decisions, if chosen."""
    rows, binary, decision = held_out.rows, held_out.output.ndim == 1, record["decision"]
    cut = record["decision_threshold"]
    if cut is None and binary and not decision:
        cut = DEFAULT_CUT
    codes = (Rule(cut).decide(held_out.output, {}) if codes is None else codes).astype(int)
    calibration = "Calibration", decision_charts.calibration(rows, held_out.output)
    confusion = "Rows by class", decision_charts.confusion(rows.y, codes, record["classes"])
    charts = [confusion, calibration]
    if binary:
        cuts = Cuts.of(
            rows, held_out.output if held_out.as_shipped is None else held_out.as_shipped
        )
        costs = decision["rule"]["costs"] if decision else None
        reached = decision["held_out"]["value"] if costs else None
        title = "Cost against the cut" + ", if a false alarm costs 1" * (not costs)
        charts = [
            ("Precision and recall", decision_charts.precision_and_recall(cuts, cut)),
            ("Lift", decision_charts.lift(cuts)),
            calibration,
            (title, decision_charts.cost(cuts, cut, costs, reached)),
            confusion,
        ]
    return {
        "lines": summary.decision_lines(record) or [summary.plain_decision_line(record)],
        "warning": decision and decision["warning"],
        "classes": _class_rates(rows, codes, record["classes"]),
        "charts": charts,
    }


def _class_rates(rows: Rows, codes: np.ndarray, classes: list[Any]) -> list[dict[str, Any]]:
    """Return the commonest classes' precision, recall and lift, or None where undefined."""
    weights, size = rows.weights_or_ones, len(classes)
    actual, chosen = np.bincount(rows.y, weights, size), np.bincount(codes, weights, size)
    hits, counts = np.bincount(rows.y, weights * (rows.y == codes), size), np.bincount(rows.y)

    def ratio(part: float, whole: float) -> float | None:
        return float(part / whole) if whole else None

    return [
        {
            "name": classes[code],
            "rows": int(counts[code]),
            "precision": ratio(hits[code], chosen[code]),
            "recall": ratio(hits[code], actual[code]),
            "lift": ratio(hits[code] * actual.sum(), chosen[code] * actual[code]),
        }
        for code in np.argsort(-counts, kind="stable")[: decision_charts.MAX_CLASSES]
    ]
