import numpy as np
import pytest
from sklearn import metrics

from ml4ray import InputError, Ml4Config
from ml4ray.scoring.metrics import resolve_metric

Y = np.array([0, 1, 1, 0, 1, 0])
PROBA = np.array([0.1, 0.8, 0.4, 0.6, 0.45, 0.2])
WEIGHTS = np.arange(1.0, 7)


def resolve(metric, task="binary", weighted=False):
    return resolve_metric(Ml4Config(eval_metric=metric), task, Y, weighted=weighted)


def cost(y, predicted):
    return float(np.sum(5 * (y > predicted) + (y < predicted)))


@pytest.mark.parametrize(
    ("metric", "expected", "optimum"),
    [
        (None, -metrics.log_loss(Y, PROBA, sample_weight=WEIGHTS), 0),
        ("brier", -metrics.brier_score_loss(Y, PROBA, sample_weight=WEIGHTS), 0),
        ("roc_auc", metrics.roc_auc_score(Y, PROBA, sample_weight=WEIGHTS), 1),
        ("f2", metrics.fbeta_score(Y, PROBA > 0.5, beta=2, sample_weight=WEIGHTS), 1),
        (
            "f0.5_macro",
            metrics.fbeta_score(Y, PROBA > 0.5, beta=0.5, average="macro", sample_weight=WEIGHTS),
            1,
        ),
        (
            "sklearn.metrics:brier_score_loss",
            -metrics.brier_score_loss(Y, PROBA, sample_weight=WEIGHTS),
            None,
        ),
        (metrics.jaccard_score, metrics.jaccard_score(Y, PROBA > 0.5, sample_weight=WEIGHTS), None),
    ],
)
def test_weighted_scores_are_higher_for_better(metric, expected, optimum):
    resolved = resolve(metric, weighted=True)
    assert resolved.score(Y, PROBA, WEIGHTS, task="binary") == pytest.approx(expected)
    assert resolved.optimum == optimum


def test_a_users_loss_is_minimised():
    assert resolve(cost).score(Y, PROBA, task="binary") == -11


@pytest.mark.parametrize(
    ("metric", "options", "message"),
    [
        ("roc_aucc", {}, "Did you mean 'roc_auc'"),
        ("f1", {"task": "regression"}, "cannot score a regression"),
        ("gini", {"task": "regression"}, "cannot score a regression"),
        ("nowhere:f", {}, "Cannot import"),
        (cost, {"weighted": True}, "takes no sample_weight"),
        (lambda y, p: 1.0, {}, "alike"),
    ],
)
def test_unusable_metrics(metric, options, message):
    with pytest.raises(InputError, match=message):
        resolve(metric, **options)
