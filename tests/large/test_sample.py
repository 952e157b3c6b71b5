"""The head's part of a large table, and which of the other rows train. No Ray runs."""

import numpy as np
import pandas as pd
import pytest
import toy_tables
import toys
from toy_tables import survey

from ml4ray import InputError
from ml4ray.automl.estimate import estimate
from ml4ray.automl.problem import Sources
from ml4ray.automl.sampling import local_problem
from ml4ray.config.schema import Data
from ml4ray.data.reading import sample_rows

ROWS = 12_000


@pytest.mark.parametrize(
    ("rows", "columns", "held"),
    [(10**6, 30, 10**6), (10**6 + 1, 30, 250_000), (10**9, 3, 500_000), (20_000, 5000, 20_000)],
)
def test_the_table_alone_says_how_many_rows_the_head_holds(rows, columns, held):
    assert sample_rows(rows, columns, Data()) == held


def test_any_way_to_save_a_table_gives_the_same_sample_and_counts(tmp_path):
    table = toy_tables.shops(ROWS)
    table.to_parquet(tmp_path / "one.parquet")
    table.to_parquet(tmp_path / "groups.parquet", row_group_size=700)
    table.to_feather(tmp_path / "one.feather")
    table.to_csv(tmp_path / "one.csv.gz", index=False, sep=";", lineterminator="\r\n")
    (tmp_path / "parts").mkdir()
    for number, rows in enumerate((slice(0, 5000), slice(0, 0), slice(5000, None))):
        order = table.columns[:: -1 if number else 1]
        table[rows][order].to_csv(tmp_path / f"parts/{number}.csv", index=False)
    first, *others = (survey(path) for path in sorted(tmp_path.iterdir()))
    assert 0.05 * ROWS < len(first.problem.dataset.rows) < ROWS / 4
    for other in others:
        pd.testing.assert_frame_equal(other.problem.dataset.rows.X, first.problem.dataset.rows.X)
        assert other.spread.census.digest == first.spread.census.digest


def test_a_value_outside_the_sample_changes_the_digest(tmp_path):
    table = toy_tables.shops(ROWS)
    before = survey(toy_tables.saved(table, tmp_path))
    table.loc[table.index.difference(before.problem.dataset.index)[0], "a"] += 1
    after = survey(toy_tables.saved(table, tmp_path))
    assert after.problem.dataset.rows.X.equals(before.problem.dataset.rows.X)
    assert after.spread.census.digest != before.spread.census.digest


def test_rare_classes_are_in_the_sample_and_weigh_what_they_do_in_the_table(tmp_path):
    table = toy_tables.shops(ROWS)
    table.loc[::400, "y"], table.loc[7, "y"] = "rare", "lone"
    table.loc[[11, 12, 13], "y"] = None
    found = survey(toy_tables.saved(table, tmp_path))
    dataset = found.problem.dataset
    counts = table["y"].value_counts()[list(dataset.target.classes)]
    assert list(found.spread.census.labelled) == list(counts) and found.spread.census.training.all()
    rare = dataset.rows.y == dataset.target.classes.index("rare")
    assert rare.sum() == 30
    assert np.average(rare, weights=dataset.rows.weights) == pytest.approx(30 / ROWS, rel=0.1)
    assert sum("3 rows have no label" in warning for warning in dataset.warnings) == 1


def test_a_metric_that_takes_no_weights_gets_a_few_rows_of_a_rare_class(tmp_path):
    table = toy_tables.shops(ROWS)
    table.loc[::200, "y"] = "rare"
    metric = "eval_metric=toy_tables:agreement"
    dataset = survey(toy_tables.saved(table, tmp_path), metric).problem.dataset
    assert dataset.rows.weights is None
    assert 5 <= (dataset.rows.y == dataset.target.classes.index("rare")).sum() <= 20


def test_the_rare_values_of_a_count_are_not_taken_for_classes(tmp_path):
    table = toy_tables.shops(ROWS).assign(y=np.random.default_rng(0).geometric(0.3, ROWS))
    dataset = survey(toy_tables.saved(table, tmp_path)).problem.dataset
    assert dataset.target.task == "regression" and dataset.rows.weights is None
    assert dataset.rows.y.mean() == pytest.approx(table["y"].mean(), rel=0.07)


@pytest.mark.parametrize(
    "split",
    [
        [],
        ["group_column=shop"],
        ["time_column=day", "gap=10d"],
        ["time_column=day", "group_column=shop"],
        ["fold_column=fold"],
    ],
    ids=str,
)
def test_no_row_trains_that_could_tell_of_one_that_judges(tmp_path, split):
    table = toy_tables.shops(ROWS).assign(fold=np.arange(ROWS) % 6 - 1)
    if not split:
        table = pd.concat([table, table[::2]], ignore_index=True).drop(columns="fold")
    found = survey(toy_tables.saved(table, tmp_path), *(f"split.{each}" for each in split))
    plan, places = found.problem.folds, found.problem.dataset.index
    judging = table.loc[places[np.append(plan.bag[0].val, plan.holdout)]]
    trains = np.concatenate([trains for _, trains in found.stored])
    training = table[trains]
    assert trains.sum() == found.spread.census.training.sum() > 3 * len(plan.bag[0].train)
    assert training.merge(judging).empty
    for setting, column in ("group_column=shop", "shop"), ("fold_column=fold", "fold"):
        if setting in split:
            assert not training[column].isin(judging[column]).any()
    if "gap=10d" in split:
        assert judging["day"].min() - training["day"].max() > np.timedelta64(10, "D")

    parts = table.assign(part=np.concatenate([shard.part for shard, _ in found.stored]))
    each = parts.groupby("part").agg(first=("day", "min"), last=("day", "max"), shops=("shop", set))
    sources = found.parts.sources[np.ix_(each.index, each.index)]
    assert sources.any() and not sources.diagonal().any()
    for own, source in ((each.iloc[p], each.iloc[q]) for p, q in np.argwhere(sources)):
        if "time_column=day" in split:
            assert own["first"] - source["last"] > np.timedelta64(10 * ("gap=10d" in split), "D")
        if "group_column=shop" in split:
            assert own["shops"].isdisjoint(source["shops"])


def test_rows_that_are_equal_by_chance_all_train(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(0, 3, (ROWS, 4)), columns=list("abcy"))
    found = survey(toy_tables.saved(table, tmp_path))
    plan = found.problem.folds
    assert found.spread.census.training.sum() == ROWS - len(plan.holdout) - len(plan.bag[0].val)


@pytest.mark.parametrize(
    ("column", "value", "settings", "message"),
    [
        ("a", "soon", [], "'a' holds numbers, but row 11001 has 'soon'"),
        ("b", -1, ["engine.sample_weight=b"], "weights in 'b' must be finite, not negative"),
        ("shop", None, ["split.group_column=shop"], "'shop', which is empty in 1 rows"),
        ("y", -2, ["eval_metric=rmsle"], "cannot score labels from -2"),
    ],
)
def test_one_bad_value_outside_the_sample_is_refused(tmp_path, column, value, settings, message):
    table = toy_tables.shops(ROWS, "regression").assign(b=1.5, y=lambda t: t["y"].abs())
    table = table.astype({column: object})
    assert 11_000 not in survey(toy_tables.saved(table, tmp_path, ".csv")).problem.dataset.index
    table.loc[11_000, column] = value
    with pytest.raises(InputError, match=message):
        survey(toy_tables.saved(table, tmp_path, ".csv"), *settings)


def test_a_glms_family_allows_for_a_zero_outside_the_sample(tmp_path):
    table = toy_tables.shops(ROWS, "regression").assign(y=lambda t: np.exp(t["y"] / 3))
    families = []
    for least in (table.loc[11_000, "y"], 0):
        table.loc[11_000, "y"] = least
        problem = survey(toy_tables.saved(table, tmp_path), "roster.models=[glm]").problem
        assert 11_000 not in problem.dataset.index
        families.append(problem.spaces["glm"].defaults()["family"])
    assert families == ["gamma", "tweedie"]


def test_a_closing_row_of_totals_is_refused(tmp_path):
    table = toy_tables.shops(ROWS, "regression")
    table.loc[ROWS, "y"] = table["y"].sum()
    with pytest.raises(InputError, match="is the total of the rows above"):
        survey(toy_tables.saved(table, tmp_path))


def test_a_mistyped_label_is_refused_before_any_row_is_read(tmp_path):
    file = toy_tables.saved(toy_tables.shops(ROWS), tmp_path)
    with pytest.raises(InputError, match="Did you mean 'colour'"):
        local_problem(Sources(file), "color", toys.config("large_dataset", toy_tables.SMALL_HEAD))


def test_plan_describes_the_sample_and_the_fits_on_all_rows(tmp_path):
    file = toy_tables.saved(toy_tables.shops(ROWS), tmp_path)
    config = toys.config("large_dataset", toy_tables.SMALL_HEAD, "data.fit_gb=0.0004")
    text = "\n".join(estimate(file, "y", config).lines())
    assert text.startswith("12,000 rows") and "GBM:gbdt on 3 workers" in text
