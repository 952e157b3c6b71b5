"""Labels come back as they went in, and the settings decide the problem type where they can."""

import csv as dialects

import hypothesis
import hypothesis.strategies as st
import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pytest
import toys
from autogluon.core.metrics import METRICS
from sklearn import metrics

from ml4ray import InputError, fit_pipeline
from ml4ray.config.schema import Data
from ml4ray.data.dataset import load_dataset, load_test
from ml4ray.data.target import implied_task
from ml4ray.pipeline import refit

FEATURES = toys.table(rows=150).drop(columns="y")
CODES = [f"{n:03d}" for n in range(25)]
LONG = [2**62 + 1, 2**62 + 2, 2**62 + 3]


def labelled(labels, dtype=None):
    return FEATURES.assign(y=pd.Series((list(labels) * 150)[:150], dtype=dtype))


def load(source, *settings):
    return load_dataset(source, "y", toys.config("untuned_single", *settings))


def decoded(dataset, rows=None):
    return dataset.target.decode((rows or dataset.rows).y).tolist()


def same(found, given):
    return [(type(x), x) for x in found] == [(type(x), x) for x in given]


def scored(dataset, source):
    return decoded(dataset, load_test(source, dataset.target, dataset.schema, Data(), None))


@pytest.mark.parametrize(
    "labels",
    [["NA", "EU", "null"], ["007", "7"], ["1.1", "1.10"], list("012"), CODES, LONG, [True, False]],
    ids=lambda labels: str(labels[0]),
)
def test_the_classes_of_a_typed_table(tmp_path, labels):
    table = labelled(labels)
    table.to_parquet(tmp_path / "t.parquet")
    table.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    sources = [*tmp_path.iterdir(), table, pa.table(table), polars.from_pandas(table)]
    for source in (*sources, table.astype({"y": "category"}), table.to_dict("records")):
        assert same(decoded(load(source)), table["y"].tolist())
    table[1::2].to_csv(tmp_path / "some.csv", index=False)
    assert same(scored(load(table), tmp_path / "some.csv"), table["y"][1::2].tolist())


@hypothesis.settings(max_examples=40)
@hypothesis.given(
    st.lists(
        st.text("01.-eNAa ,", min_size=1, max_size=4).filter(str.strip),
        min_size=2,
        max_size=6,
        unique=True,
    )
    | st.lists(st.integers(-(2**63), 2**63 - 1), min_size=2, max_size=6, unique=True)
)
def test_any_classes_come_back_from_training_and_from_a_test_table(labels):
    table = labelled([*labels, None], dtype=object)[["a", "y"]]
    given = table["y"].dropna().tolist()
    dataset = load(pa.table(table))
    assert same(decoded(dataset), given) and same(scored(dataset, table), given)


@pytest.mark.parametrize(
    ("labels", "quoting", "classes"),
    [
        (CODES, dialects.QUOTE_MINIMAL, CODES),
        (["1.1", "1.10", "2"], dialects.QUOTE_MINIMAL, ["1.1", "1.10", "2"]),
        (["1", "1.0", "2"], dialects.QUOTE_MINIMAL, [1, 2]),
        (LONG, dialects.QUOTE_MINIMAL, LONG),
        (["1", "2", "3"], dialects.QUOTE_NONNUMERIC, ["1", "2", "3"]),
        (["EU", "NA", "SA"], dialects.QUOTE_NONNUMERIC, ["EU", "NA", "SA"]),
        (["1", "2", "3"], dialects.QUOTE_ALL, [1, 2, 3]),
    ],
)
def test_the_classes_of_a_text_file(csv, labels, quoting, classes):
    dataset = load(csv(labelled(labels).to_csv(index=False, quoting=quoting)))
    assert same(sorted(dataset.target.classes), classes) and len(dataset.rows) == 150


def test_a_bare_na_is_no_label_unless_the_label_is_declared_categorical(csv):
    file = csv(labelled(["EU", "NA", "SA"]))
    assert "'NA': if that is a class, list 'y' in data.categorical" in load(file).warnings[0]
    assert load(file, "data.categorical=y").target.classes == ("EU", "NA", "SA")
    quoted = labelled(["EU", "SA"]).to_csv(index=False, quoting=dialects.QUOTE_NONNUMERIC)
    assert set(load(csv(quoted + '1,1,1,1,"red",NA\n')).target.classes) == {"EU", "SA"}


def test_a_test_table_may_respell_the_classes_but_not_add_one(csv):
    dataset = load(labelled(["01", "02"]))
    assert scored(dataset, csv(labelled(["1", "NA", "2.0"])))[:2] == ["01", "02"]
    with pytest.raises(InputError, match="new classes: '03'"):
        scored(dataset, csv(labelled(["01", "03"])))


def test_classes_that_look_alike_need_a_setting_only_in_a_text_file(csv):
    table = labelled("aAb")
    assert load(table).target.classes == ("A", "a", "b")
    assert load(csv(table), "problem_type=multiclass").target.classes == ("A", "a", "b")


@pytest.mark.parametrize(
    ("labels", "dtype", "setting", "task"),
    [
        (range(5), None, "eval_metric=MAE", "regression"),
        (range(2), None, "eval_metric=sklearn.metrics:r2_score", "regression"),
        ([True, False], None, "eval_metric=rmse", "regression"),
        ("123", None, "eval_metric=rmse", "regression"),
        ("abc", None, "eval_metric=rmse", "multiclass"),
        (range(30), None, "eval_metric=f1_macro", "multiclass"),
        ([0.5, 1.5, 2.5], None, "eval_metric=accuracy", "multiclass"),
        (range(150), None, "eval_metric=accuracy", "regression"),
        (range(30), "category", "eval_metric=null", "multiclass"),
        ([f"{n / 7:.2f}" for n in range(150)], None, "eval_metric=null", "regression"),
        (range(5), "category", "problem_type=regression", "regression"),
    ],
)
def test_the_problem_type_follows_the_settings(labels, dtype, setting, task):
    assert load(labelled(labels, dtype), setting).target.task == task


def test_every_known_metric_implies_its_kind_of_problem():
    def mean_absolute_error(y, predicted):
        return np.abs(y - predicted).mean()

    config = toys.config()
    implied = {
        "regression": [*METRICS["regression"], "rmsle", metrics.mean_poisson_deviance],
        "multiclass": [*METRICS["binary"], *METRICS["multiclass"], "f2", metrics.fbeta_score],
        None: [mean_absolute_error, "mine:rmse"],
    }
    for task, wanted in implied.items():
        for config.eval_metric in wanted:
            assert implied_task(config) == task, config.eval_metric


@pytest.mark.parametrize(
    ("labels", "task"),
    [(["0", "1"], "multiclass"), ([0.5, 1.5, 2.5], "multiclass"), ([False, True], "regression")],
)
def test_a_declared_problem_type_that_the_labels_allow_is_fitted(labels, task):
    y = np.array(labels)[pd.qcut(FEATURES["a"], len(labels), labels=False)]
    table = FEATURES.assign(y=y)
    run = fit_pipeline(table, "y", toys.config("untuned_single", f"problem_type={task}"))
    predicted = run.predict(table)
    assert run.problem_type == task
    assert ((predicted.round() if task == "regression" else predicted) == y).mean() > 0.9


def test_a_refit_keeps_a_class_that_looks_like_a_missing_value(csv):
    file = csv(FEATURES.assign(y=np.where(FEATURES["a"] > 0, "NA", "EU")))
    run = fit_pipeline(file, "y", toys.config("untuned_single", "data.categorical=[y]"))
    assert sorted(refit(run, file).classes) == ["EU", "NA"]
