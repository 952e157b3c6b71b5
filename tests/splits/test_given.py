"""A fold column, a validation table, the drawing of folds, and the settings that are refused."""

import numpy as np
import pandas as pd
import pytest
import toys

from ml4ray import InputError
from ml4ray.automl.fingerprint import fingerprint_of
from ml4ray.automl.problem import Problem
from ml4ray.data.dataset import load_dataset

ROWS = np.arange(400)
TABLE = toys.table().assign(
    day=pd.date_range("2024-01-01", periods=100).repeat(4),
    shop=ROWS % 10,
    fold=ROWS // 100,
    w=1.0 + ROWS % 3,
)
EARLY, LATE = TABLE[:300], TABLE[300:]
TIME, GROUP, FOLD = "split.time_column=day", "split.group_column=shop", "split.fold_column=fold"


def problem(table, *settings, validation=None, preset="tuned_ensemble"):
    return Problem.of(table, "y", toys.config(preset, *settings), validation=validation)


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        (TABLE, ["split.gap=7d"], "needs split.time_column"),
        (TABLE, [TIME, "split.gap=3m"], "such as 7d; got '3m'"),
        (TABLE, [TIME, "split.gap=-1"], "such as 7d; got -1"),
        (TABLE, [TIME, "split.gap=45d"], "45d leaves no training rows.*2024-01-01 to 2024-04-09"),
        (TABLE, [TIME, "split.gap=100"], "leaves no training rows"),
        (TABLE, [TIME, "split.gap=999999y"], "leaves no training rows"),
        (TABLE, [TIME, "split.gap=999999999999d"], "leaves no training rows"),
        (TABLE, [TIME, FOLD, "split.gap=80d"], "leaves no training rows"),
        (TABLE.assign(day=ROWS), [TIME, "split.gap=7d"], "holds numbers, not dates"),
        (TABLE.assign(shop=1), [TIME, GROUP], "too few groups or times"),
        (TABLE.assign(shop=ROWS % 2), [TIME, GROUP], "too few groups or times"),
        (TABLE, [FOLD, GROUP], "splits 10 of the groups in 'shop': '0' is in fold '0' and in"),
        (TABLE.assign(fold=ROWS % 4), [FOLD, TIME], "reaches 2024-04-09 in fold '0', and starts"),
        (TABLE.assign(fold=-(ROWS // 200)), [FOLD, TIME], "2024-04-09 in the rows of -1"),
        (TABLE.drop(columns="fold"), [FOLD], "Unknown split.fold_col"),
        (TABLE.assign(fold=[None, 1, 2, 3] * 100), [FOLD], "empty in 100 rows.* or -1"),
        (TABLE.assign(fold=[[1]] * 400), [FOLD], "holds lists"),
        (TABLE.assign(fold=ROWS), [FOLD], "names 400 folds"),
        (TABLE.assign(fold=-1), [FOLD], "names 0 folds"),
        (TABLE.assign(fold=1), [FOLD], "No fold of 'fold' has rows"),
        (TABLE.assign(fold=TABLE["y"]), [FOLD], "No fold of 'fold' has rows of each class"),
        (TABLE.assign(fold=ROWS % 2), [FOLD, "split.holdout_fraction=0.2"], "none to spare"),
        (TABLE, ["split.fold_column=y"], "cannot name the label"),
    ],
)
def test_a_split_that_cannot_be_made_gets_one_message(table, settings, message):
    with pytest.raises(InputError, match=message):
        problem(table, *settings)


@pytest.mark.parametrize(
    ("validation", "settings", "message"),
    [
        (LATE, [FOLD], "both say which rows validate"),
        (LATE, ["split.holdout_fraction=0.2"], "no rows are held out"),
        (LATE, [GROUP], "'0' is in the training table and in the validation table"),
        (TABLE[299:], [TIME], "reaches 2024-03-15 in the training table, and starts at 2024-03-15"),
        (LATE, [TIME, "split.gap=75"], "leaves no training rows"),
        (LATE.assign(day=5), [TIME], "validation table cannot be used. Column 'day' holds dates"),
        (LATE.drop(columns="a"), [], "validation table cannot be used. The table lacks .*'a'"),
        (LATE.drop(columns="y"), [], "Unknown label column 'y'"),
        (LATE.drop(columns="w"), ["engine.sample_weight=w"], "Unknown engine.sample_weight column"),
        (LATE.assign(a="many"), [], "Column 'a' holds numbers, but row 1 has 'many'"),
        (LATE.assign(y="other"), [], "new classes: 'other'"),
        (LATE.assign(y="legit"), [], "must have rows of both classes"),
        (LATE[:0], [], "no labelled rows"),
        (EARLY, [], "once copies of validation rows are taken out"),
        ("nowhere.csv", [], "nowhere.csv does not exist"),
    ],
)
def test_a_bad_validation_table_gets_one_message(validation, settings, message):
    with pytest.raises(InputError, match=message):
        problem(EARLY, *settings, validation=validation)


def test_a_validation_table_is_typed_as_the_training_table(csv):
    table = TABLE.assign(colour=TABLE["colour"].mask(ROWS > 390, "black"))
    table.loc[350, "colour"] = "green\0"
    config = toys.config("tuned_single", TIME, "engine.sample_weight=w", "data.exclude=[fold]")
    config.decision.costs = {"false_positive": 1, "false_negative": "shop"}
    late = table[300:].drop(columns="fold").rename(columns=str.upper).iloc[:, ::-1]
    file = csv(late.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y"))
    whole, joined = load_dataset(table, "y", config), load_dataset(table[:300], "y", config, file)
    pd.testing.assert_frame_equal(joined.rows.X, whole.rows.X)
    arrays = (
        (d.rows.y, d.rows.weights, d.rows.amounts["shop"], d.split_columns.times.codes)
        for d in (joined, whole)
    )
    np.testing.assert_equal(*arrays)


@pytest.mark.parametrize("names", [[-1, 2, 9, 10], [-1.0, 2.0, 9.0, 10.0], ["-1", "a", "b", " c"]])
def test_folds_are_taken_in_order_and_minus_one_only_trains(names):
    table = TABLE.assign(fold=np.repeat(names, 100))
    made = problem(table, FOLD, "data.missing_values=[-1]", "engine.num_stack_levels=1")
    assert [list(fold.val) for fold in made.folds.bag] == ROWS.reshape(4, 100)[1:].tolist()
    assert all(len(fold.train) == 300 for fold in made.folds.bag)
    assert made.numbered_folds[1] == [1, 2, 0] and "fold" not in made.dataset.schema.names
    assert not made.stack_levels and "Nothing is stacked" in " ".join(made.notes())


@pytest.mark.parametrize(
    ("folds", "preset", "bag", "holdout", "kind"),
    [
        (4, "tuned_ensemble", 4, 0, "out-of-fold, optimistic"),
        (4, "untuned_ensemble", 3, 100, "holdout"),
        (4, "tuned_single", 1, 100, "holdout"),
        (2, "untuned_ensemble", 2, 0, "out-of-fold, optimistic"),
        (2, "tuned_single", 1, 0, "validation, optimistic"),
        (20, "untuned_ensemble", 16, 80, "holdout"),
    ],
)
def test_a_holdout_takes_whole_folds_if_there_are_some_to_spare(folds, preset, bag, holdout, kind):
    plan = problem(TABLE.assign(fold=ROWS % folds), FOLD, preset=preset).folds
    assert (len(plan.bag), len(plan.holdout), plan.held_out_kind) == (bag, holdout, kind)


@pytest.mark.parametrize("preset", ["tuned_ensemble", "untuned_ensemble"])
def test_another_gap_fold_column_or_validation_table_is_another_search(preset):
    def differences(first, second):
        before, after = (
            fingerprint_of(problem(table, *settings, validation=validation, preset=preset))
            for table, settings, validation in (first, second)
        )
        return after.differences(before.to_dict())

    moved = TABLE.assign(fold=np.where(ROWS == 0, 1, TABLE["fold"]))
    assert "the splits changed" in differences((TABLE, [FOLD], None), (moved, [FOLD], None))
    assert differences((EARLY, [], LATE), (EARLY, [], LATE.assign(a=0))) == ["the data changed"]
    assert differences((EARLY, [], LATE), (TABLE[:301], [], LATE[1:])) == ["the splits changed"]
    assert differences(*((EARLY, [TIME, f"split.gap={gap}"], LATE) for gap in (2, 3)))
    assert not differences((EARLY, [], LATE), (EARLY, [], LATE.iloc[:, ::-1]))


def test_plan_draws_each_fold_with_its_sizes_positives_and_period(cli, csv):
    table = TABLE.assign(y=(ROWS % 4 == 0).astype(int))
    settings = [f"--set={each}" for each in (TIME, FOLD, "split.gap=1w", "roster.models=[GBM]")]
    printed = cli("plan", csv(table), "--label=y", *settings)
    drawn = [" ".join(line.split()) for line in printed.splitlines() if "#" in line][1:]
    assert drawn == [
        "bag 1 ====..######............ 72/100 18/25 2024-01-18 2024-01-26 to 2024-02-19",
        "bag 2, search ==========..####........ 172/72 43/18 2024-02-12 2024-02-20 to 2024-03-08",
        "holdout ================..###### 272/100 68/25 2024-03-08 2024-03-16 to 2024-04-09",
    ]
