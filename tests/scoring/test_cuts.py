"""Under a metric of labels, the search and the shipped model both decide at their best cut."""

import numpy as np
import pandas as pd
import pytest
import toys
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import fbeta_score, roc_auc_score

from ml4ray import fit_pipeline
from ml4ray.scoring.metrics import f_beta
from ml4ray.scoring.thresholds import best_cut, cross_fitted_flags


def rare(rows, seed):
    """About one row in twenty is positive, and hardly any has even odds."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 4)), columns=list("abcd"))
    truth = expit(0.7 * table["a"] + 0.7 * table["b"] - 3.3)
    return table.assign(y=(rng.random(rows) < truth).astype(int)), truth


def cost(y, predicted):
    return float(np.mean(20 * (predicted < y) + (predicted > y)))


@settings(max_examples=30)
@given(seed=st.integers(0, 999), beta=st.sampled_from([0.5, 1, 2]), digits=st.integers(1, 4))
def test_no_cut_scores_better_than_the_chosen_one(seed, beta, digits):
    table, truth = rare(300, seed)
    y, proba = table["y"].to_numpy(), truth.to_numpy().round(digits).clip(1e-5)
    weights = np.random.default_rng(seed).random(300)
    cut = best_cut(y == 1, proba, lambda flags: f_beta(y, flags, weights, beta))
    best = max(f_beta(y, proba >= level, weights, beta) for level in np.unique(proba))
    assert fbeta_score(y, proba > cut, beta=beta, sample_weight=weights) == pytest.approx(best)


@settings(max_examples=20)
@given(seed=st.integers(0, 999))
def test_a_rows_flag_comes_from_a_cut_that_was_not_chosen_on_it(seed):
    table, truth = rare(200, seed)
    y, rated = table["y"].to_numpy(), []

    def score(rows, flags):
        rated.append(frozenset(rows))
        return f_beta(y[rows], flags)

    flags = cross_fitted_flags(y == 1, truth.to_numpy(), score)
    parts = [sorted(set(range(200)) - rows) for rows in set(rated)]
    assert sorted(row for part in parts for row in part) == list(range(200))
    for part in parts:
        rest = np.delete(np.arange(200), part)
        cut = best_cut(y[rest] == 1, truth.to_numpy()[rest], lambda f, rest=rest: score(rest, f))
        assert (flags[part] == (truth[part] > cut)).all()


@pytest.mark.parametrize("metric", ["f1", cost])
def test_trials_on_rare_positives_differ_and_the_winner_ranks_well(cluster, metric):
    (table, _), (new, truth), events = rare(3000, 0), rare(20_000, 1), []
    config = toys.config("tuned_ensemble", "roster.models=[GBM, XGB]", "engine.num_bag_folds=3")
    config.eval_metric = metric
    run = fit_pipeline(table, "y", config, test=new, on_event=events.append)
    assert len({e.data["value"] for e in events if e.kind == "optuna_trial"}) > 4
    ideal = roc_auc_score(new["y"], truth)
    assert roc_auc_score(new["y"], run.predict_proba(new)[1]) > ideal - 0.03
    assert (run.test["value"] > run.test["constant"]) == (metric == "f1")


@pytest.mark.parametrize("preset", ["untuned_single", "untuned_ensemble", "regulated_glassbox"])
def test_a_cut_is_found_when_the_holdout_has_few_positives(preset):
    (table, _), (new, _) = rare(900, 0), rare(20_000, 1)
    run = fit_pipeline(table, "y", toys.config(preset, "eval_metric=f2"), test=new)
    proba = run.predict_proba(new)[1]
    best = max(f_beta(new["y"], proba > cut, beta=2) for cut in np.arange(0.01, 0.3, 0.005))
    assert run.test["value"] > 0.8 * best and run.record["decision_threshold"] < 0.2
