"""Decision rules, chosen on simulated probabilities whose truth is known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

from ml4ray import InputError
from ml4ray.config.schema import Decision
from ml4ray.data.dataset import Rows
from ml4ray.data.target import Target
from ml4ray.scoring.deciding import decide
from ml4ray.scoring.goals import flag_rates
from ml4ray.scoring.rule import Rule
from ml4ray.scoring.unseen import Unseen

BINARY = Target("y", "binary", ("legit", "fraud"))
THREE = Target("y", "multiclass", ("a", "b", "c"))
NINE = {"false_positive": 1, "false_negative": 9}


def simulated(rows=6000, seed=0, classes=2, shift=0, holdout=False):
    """Rows whose output is their true probability, or is off by `shift` in log odds."""
    rng = np.random.default_rng(seed)
    logits = 1.5 * rng.normal(size=(rows, classes)) - 2 * np.arange(classes)
    y = (softmax(logits, axis=1).cumsum(axis=1) < rng.random((rows, 1))).sum(axis=1)
    output = softmax(logits, axis=1) if classes > 2 else expit(np.diff(logits)[:, 0] + shift)
    parts = np.where(holdout & (np.arange(rows) < rows * 0.8), "tuning", "held out")
    amounts = {"amount": rng.lognormal(2, 1.5, rows)}
    return Unseen(Rows(pd.DataFrame(index=range(rows)), y, None, amounts), output, parts, None)


def chosen(unseen, target=BINARY, **asked):
    record = decide(Decision(**asked), unseen, target).record
    return Rule(**record["rule"]), record


def on_new_rows(rule):
    new = simulated(100_000, seed=9)
    return flag_rates(new.rows, rule.decide(new.output, new.rows.amounts))


@pytest.mark.parametrize(
    "costs",
    [
        NINE,
        {"legit": {"fraud": 1}, "fraud": {"legit": 9}},
        [[0, 9], [1, 0]],  # in the sorted order of the classes
        {"false_positive": 1, "true_positive": 1, "false_negative": 10},
    ],
)
def test_true_probabilities_are_cut_where_the_costs_break_even(costs):
    rule, record = chosen(simulated(), costs=costs)
    assert rule.cut == pytest.approx(0.1)
    assert record["held_out"]["value"] < record["held_out"]["constant"]


def test_probabilities_of_balanced_classes_are_corrected_before_the_costs_apply():
    rule, _ = chosen(simulated(shift=2), costs=NINE)
    assert rule.cut == pytest.approx(expit(np.log(1 / 9) + 2), abs=0.05)


def test_amounts_give_each_row_its_own_cut_which_beats_any_single_one():
    unseen = simulated()
    rule, record = chosen(unseen, costs={"false_positive": 5, "false_negative": "amount"})
    flags = rule.decide(np.array([0.1, 0.1]), {"amount": np.array([40, 50])})
    assert flags.tolist() == [0, 1]
    y, amount = unseen.rows.y, unseen.rows.amounts["amount"]
    single = [np.where(unseen.output > c, 5 * (1 - y), amount * y).mean() for c in np.r_[0:1:50j]]
    assert record["held_out"]["value"] < 0.9 * min(single)


def test_a_matrix_can_make_an_unlikely_class_the_cheapest():
    costs = {"a": {"b": 1, "c": 1}, "b": {"a": 1, "c": 1}, "c": {"a": 20, "b": 20}}
    rule, _ = chosen(simulated(classes=3), THREE, costs=costs)
    assert rule.decide(np.array([[0.7, 0.2, 0.1], [0.79, 0.2, 0.01]]), {}).tolist() == [2, 0]


@pytest.mark.parametrize("rate", ["precision", "recall"])
def test_a_minimum_is_mostly_kept_on_new_rows_and_narrowly(rate):
    rules = (chosen(simulated(3000, seed), **{f"min_{rate}": 0.8})[0] for seed in range(12))
    reached = np.array([on_new_rows(rule)[rate] for rule in rules])
    assert (reached >= 0.8).sum() >= 8 and reached.mean() < 0.83


def test_the_flagged_share_counts_weights():
    assert on_new_rows(chosen(simulated(), flag_share=0.05)[0])["flagged"] == pytest.approx(
        0.05, abs=0.01
    )
    unseen = simulated()
    heavy = replace(unseen, rows=replace(unseen.rows, weights=1 + 9 * (unseen.output > 0.9)))
    assert chosen(heavy, flag_share=0.05)[0].cut > 0.9


@pytest.mark.parametrize(("classes", "target"), [(2, BINARY), (3, THREE)])
def test_a_metric_gains_on_the_likeliest_class(classes, target):
    unseen = simulated(2000, classes=classes)
    likeliest = Rule().decide(unseen.output, {})
    plain = np.mean([np.mean(likeliest[unseen.rows.y == c] == c) for c in range(classes)])
    record = chosen(unseen, target, metric="balanced_accuracy")[1]
    assert record["held_out"]["value"] > plain + 0.03
    assert record["held_out"]["constant"] == pytest.approx(1 / classes)


@pytest.mark.parametrize("holdout", [False, True])
def test_no_rows_label_has_a_part_in_its_own_decision(holdout):
    unseen = replace(simulated(300, holdout=holdout), groups=np.arange(300) // 3)
    held = np.flatnonzero(unseen.parts == "held out")
    flipped = held if holdout else held[unseen.dealt(5)[0]]
    y = unseen.rows.y.copy()
    y[flipped] = 1 - y[flipped]
    changed = replace(unseen, rows=replace(unseen.rows, y=y))
    before, after = (decide(Decision(min_recall=0.7), u, BINARY) for u in (unseen, changed))
    assert before.record["rule"] != after.record["rule"]
    np.testing.assert_array_equal(before.codes[flipped - held[0]], after.codes[flipped - held[0]])


def test_a_precision_that_is_out_of_reach_is_said_so():
    unseen = simulated()
    coarse = replace(unseen, output=np.where(unseen.output > 0.3, 0.6, 0.1))
    rule, record = chosen(coarse, min_precision=0.95)
    assert 0.1 < rule.cut < 0.6 and "No cut reaches" in record["warning"]
    assert chosen(unseen, min_precision=0.8)[1]["warning"] is None


@pytest.mark.parametrize(
    ("asked", "classes", "message"),
    [
        ({"costs": {"false_positive": 1}}, 2, r"taking 'fraud' for 'legit' \(false_negative\)"),
        ({"costs": {"false_negatives": 1}}, 2, "Did you mean 'false_negative'"),
        ({"costs": NINE | {"false_positive": 0}}, 2, "'fraud' is the cheapest answer whatever"),
        ({"costs": NINE | {"false_positive": None}}, 2, "a number or a column; got None"),
        ({"costs": NINE}, 3, "With several classes"),
        ({"costs": [[0, 1], [1, 0]]}, 3, "a row and a column for each of 'a', 'b', 'c'"),
        ({"costs": {"a": {"d": 1}}}, 3, "Unknown class in decision.costs 'd'"),
        ({"min_recall": 0.5}, 3, "needs a binary label"),
        ({"metric": "roc_auc"}, 2, "scores probabilities"),
        ({"metric": "recall"}, 2, "Use decision.min_precision"),
    ],
)
def test_bad_rules_are_refused(asked, classes, message):
    with pytest.raises(InputError, match=message):
        chosen(simulated(100, classes=classes), THREE if classes > 2 else BINARY, **asked)


def test_an_amount_that_is_known_only_afterwards_is_refused():
    unseen = simulated(300)
    lost = replace(unseen.rows, amounts={"lost": unseen.rows.amounts["amount"] * unseen.rows.y})
    with pytest.raises(InputError, match="0 wherever the label is 'legit'"):
        chosen(replace(unseen, rows=lost), costs=NINE | {"false_negative": "lost"})
