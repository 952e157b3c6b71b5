"""Whole runs on tables that count as large, on Ray."""

import numpy as np
import pytest
import toy_tables
import toys

from ml4ray import fit_pipeline, refit

ROWS = 12_000
FEW = "hpo.num_trials=2", "engine.time_limit=null", toy_tables.SMALL_HEAD


def shipped_fits(run, stage):
    return [fit for fit in toys.logged_fits(run.path) if fit["stage"] == stage]


@pytest.fixture(scope="module")
def forecast(cluster, tmp_path_factory):
    """A run on a CSV file with a time column, whose last days are unlike the others."""
    folder, table = tmp_path_factory.mktemp("forecast"), toy_tables.shops(ROWS, "regression")
    late = table["day"] > table["day"].quantile(0.95)
    table.loc[late, ["colour", "y"]] = "new", 30.0
    config = toys.config("large_dataset", *FEW, "split.time_column=day")
    return table, toy_tables.saved(table, folder, ".csv"), config, folder


def test_a_lost_node_costs_its_shards_but_changes_no_model(cluster, forecast):
    table, file, config, folder = forecast

    def replace_the_only_worker(event):
        if event.data == {"name": "all_rows", "status": "started"}:
            cluster.remove_node(cluster.worker, allow_graceful=False)
            cluster.worker = cluster.add_private_node(num_cpus=2)

    calm = fit_pipeline(file, "y", config, folder / "calm")
    struck = fit_pipeline(file, "y", config, folder / "struck", on_event=replace_the_only_worker)
    assert len({fit["node"] for fit in toys.logged_fits(struck.path)}) == 2
    np.testing.assert_array_equal(struck.predict(table), calm.predict(table))

    # The holdout was unseen when it was scored, and the model that ships has then learnt from it.
    assert calm.held_out["value"] > 10 and len(shipped_fits(calm, "refit")) == 1
    assert calm.predict(table[table["colour"] == "new"]).mean() == pytest.approx(30, abs=2)
    assert "The winners have learnt from 12,000 rows." in calm.record["notes"]
    held = calm.held_out_predictions
    assert table.loc[held.index, "day"].min() > table["day"].quantile(0.75)


def test_workers_share_a_fit_that_one_node_may_not_hold(cluster, tmp_path):
    table, test = toy_tables.shops(ROWS), toy_tables.shops(3000, seed=1)
    table.loc[::500, "y"] = "rare"
    file = toy_tables.saved(table, tmp_path)
    settings = "roster.models=[GBM, XGB]", "hpo.provider=none", toy_tables.SMALL_HEAD
    winners = {
        "GBM:gbdt": {"num_boost_round": 20, "learning_rate": 0.2, "target_means": True},
        "XGB:gbtree": {"n_estimators": 20},
    }
    config = toys.config("large_dataset", *settings, "engine.refit_full=false")
    alone = fit_pipeline(file, "y", config, winners=winners, test=test)
    shared = refit(alone, file, settings=["data.fit_gb=0.0012"], test=test)
    assert not shared.warnings and shared.classes == ["fraud", "legit", "rare"]
    assert shared.test["value"] == pytest.approx(alone.test["value"], rel=0.03)
    assert shared.test["value"] < 0.7 * shared.test["constant"]
    assert shared.predict_proba(test)["rare"].mean() < 0.02
    notes = "\n".join(shared.record["notes"])
    assert "GBM:gbdt trains on 2 workers" in notes and "XGB:gbtree trains on 2 workers" in notes


def test_a_refit_with_a_validation_table_a_rare_class_and_an_unused_spec(cluster, tmp_path):
    table = toy_tables.shops(ROWS).sort_values("day", ignore_index=True)
    table["y"] = np.where(table["a"] > 2.2, "rare", "usual")
    late = table["day"] > table["day"].quantile(0.9)
    settings = "hpo.provider=none", "split.time_column=day", "engine.sample_weight=balance_weight"
    others = "roster.models=[GBM, XGB]", "engine.calibrate=false"
    config = toys.config("large_dataset", *settings, *others, *FEW)
    members = {"GBM:gbdt": [{"num_boost_round": 10}], "XGB:gbtree": []}
    file = toy_tables.saved(table[~late], tmp_path)
    run = fit_pipeline(file, "y", config, validation=table[late], members=members)
    assert "The winners have learnt from 12,000 rows." in run.record["notes"]
    assert not any("room" in warning or "failed" in warning for warning in run.warnings)
    # Balanced, ten rounds start from even odds.
    assert run.predict_proba(table)["rare"].min() > 0.2
