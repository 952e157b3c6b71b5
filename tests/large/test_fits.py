"""Fits on shards, in this process."""

from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
import toy_tables
import toys
from toy_tables import survey

from ml4ray.automl.preparing import fold_fitter
from ml4ray.data import pieces
from ml4ray.fits.records import FitKey, FitRequest
from ml4ray.large.fitter import ShardFitter, TrainingShards
from ml4ray.large.sizes import FitSize
from ml4ray.models.label_columns import Term, shrunk_means
from ml4ray.models.streaming import StreamedRows

ROWS = 12_000
QUICK = {
    "GBM:gbdt": {
        "num_boost_round": 40,
        "learning_rate": 0.2,
        "num_leaves": 8,
        "target_means": True,
    },
    "XGB:gbtree": {"n_estimators": 40, "learning_rate": 0.2, "max_depth": 4},
    "CAT:symmetric": {"iterations": 40, "learning_rate": 0.2},
}


def fitters(found, gigabytes=8):
    """Return the fitter of the sample, and that of the shards."""
    problem, rows = found.problem, found.spread.census.training.sum()
    sample = fold_fitter(problem, found.generated)
    shape = rows, sample.rows.X.shape[1], problem.dataset.target, gigabytes
    shards = TrainingShards(found.stored, found.parts, (), rows, judged=True)
    sizes = {spec.name: FitSize.of(spec, *shape) for spec in problem.specs}
    own = {
        field.name: getattr(sample, field.name) for field in fields(sample) if field.name[0] != "_"
    }
    return sample, ShardFitter(**own, shards=shards, sizes=sizes)


def request(spec, **params):
    return FitRequest(spec, FitKey("given", 0, 0), {}, QUICK.get(spec, {}) | params)


def output(fitter, fit, X):
    return fitter.fit(fit)[0].predict_proba(X)


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        ("binary", ["engine.sample_weight=w"]),
        ("multiclass", []),
        ("regression", ["eval_metric=poisson_deviance"]),
        ("regression", ["problem_type=quantile", "quantiles=[0.2, 0.8]"]),
    ],
)
def test_the_shards_give_the_model_that_the_same_rows_in_one_frame_give(tmp_path, task, settings):
    """Whole numbers have the same bins in a sample as in all rows."""
    table = toys.table(task, ROWS).assign(w=1 + np.arange(ROWS) % 3)
    table[list("abcd")] = table[list("abcd")].clip(-2, 2).round()
    table["y"] = table["y"].abs() if task == "regression" else table["y"]
    file = toy_tables.saved(table, tmp_path)
    found = survey(file, "roster.models=[GBM, XGB]", "split.copies_together=false", *settings)
    sample, streamed = fitters(found)
    gathered = fitters(found)[1]
    gathered.sizes = {name: size._replace(streams=False) for name, size in gathered.sizes.items()}
    for spec in ("GBM:gbdt", "XGB:gbtree"):
        on_sample, own, expected = (
            output(fitter, request(spec), sample.holdout_sample.X)
            for fitter in (sample, streamed, gathered)
        )
        assert own == pytest.approx(expected, abs=1e-4)
        assert own != pytest.approx(on_sample, abs=1e-2)


@pytest.fixture(scope="module")
def shop_file(tmp_path_factory):
    return toy_tables.saved(toy_tables.shops(ROWS), tmp_path_factory.mktemp("shops"))


@pytest.mark.parametrize("spec", ["GBM:gbdt", "CAT:symmetric"])
def test_levels_that_the_sample_hardly_has_are_learnt_from_the_other_rows(shop_file, spec):
    found = survey(shop_file, f"roster.models=[{spec}]")
    sample, whole = fitters(found)
    assert sample.rows.X["shop"].nunique() < 800
    assert len(sample.rows.X["shop"].cat.categories) == 1000
    losses = [-fitter.evaluate(request(spec), np.inf).value for fitter in (sample, whole)]
    assert losses[1] < 0.85 * losses[0]


def test_pairs_that_the_sample_chooses_are_made_of_every_shard(tmp_path):
    table = toys.table("regression", ROWS).assign(y=lambda t: t["a"] * t["b"]).dropna(subset="y")
    sample, streamed = fitters(survey(toy_tables.saved(table, tmp_path)))
    held = sample.holdout_sample
    plain, paired = (
        output(streamed, request("GBM:gbdt", column_pairs=count), held.X) for count in (0, 16)
    )
    assert np.corrcoef(paired, held.y)[0, 1] > max(0.98, np.corrcoef(plain, held.y)[0, 1])


def test_where_the_blocks_end_changes_no_model(shop_file, monkeypatch):
    outputs = []
    for cells in (10**6, 7777):
        monkeypatch.setattr(pieces, "BATCH_CELLS", cells)
        found = survey(shop_file, "roster.models=[GBM, XGB]")
        sample, whole = fitters(found)
        assert (len(found.stored) > 10) == (cells == 7777)
        X = sample.holdout_sample.X
        outputs.append([output(whole, request(spec), X) for spec in whole.sizes])
    np.testing.assert_array_equal(*outputs)


def test_a_rows_mean_comes_from_the_other_parts_alone(shop_file):
    sample, whole = fitters(survey(shop_file))
    model = sample.fit(request("GBM:gbdt", target_means=False))[0]
    term = Term.of(sample.rows.X["shop"])
    streamed = pd.concat(StreamedRows(whole._stream(1), model, [term]).features())
    (shard,) = whole.shards
    own, levels = shard.part == 2, term.levels(shard.X)
    label = shard.y[~own] - shard.y[~own].mean()
    mass, sums = (np.bincount(levels[~own], each, term.size) for each in (label * 0 + 1, label))
    means = shrunk_means(mass, sums[:, None], label @ label, len(label))[0][:, 0]
    assert streamed["__mean_0"][own].to_numpy() == pytest.approx(means[levels[own]], abs=1e-6)


def test_a_family_that_needs_one_frame_gets_the_rows_that_a_node_holds(shop_file):
    found = survey(shop_file, "roster.models=[MLP]", "split.time_column=day")
    whole = fitters(found, gigabytes=0.001)[1]
    (size,) = whole.sizes.values()
    assert not size.streams and size.memory <= 1e6 and size.rows < whole.shards.rows
    gathered = whole._gathered(0, size.rows)
    train = gathered.folds[0].train
    assert len(train) == pytest.approx(size.rows, abs=1)
    days = gathered.rows.X["day"].to_numpy()
    for earlier, later in gathered.policy.inner_folds(train, 5):
        assert days[earlier].max(initial=-1) < days[later].min()
