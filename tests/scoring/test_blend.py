"""A blend's weights, and the output by which it is scored."""

import numpy as np
import pytest
import toys

from ml4ray.automl.problem import Problem
from ml4ray.scoring.blend import MAX_MEMBERS, choose_blend
from ml4ray.scoring.scored import Scored


def scorer(task, *settings, table=None):
    table = toys.table(task, 2000) if table is None else table
    problem = Problem.of(table, "y", toys.config("untuned_single", *settings))
    dataset = problem.dataset
    return lambda output: Scored(dataset.rows, output, dataset.target, problem.metric)


@pytest.mark.parametrize("metric", ["rmse", "mae"])
def test_independent_errors_are_weighed_by_their_precision_and_a_copy_adds_nothing(metric):
    scored, noise = scorer("regression", f"eval_metric={metric}"), np.random.default_rng(0).normal
    y = scored(None).rows.y
    outputs = {"good": y + noise(0, 1, 2000), "fair": y + noise(0, 3**0.5, 2000), "bad": y + 50}
    blend = choose_blend(outputs | {"copy": outputs["good"]}, scored(None))
    assert blend.weights == pytest.approx({"good": 0.75, "fair": 0.25}, abs=0.04)


def test_choosing_among_hundreds_of_guesses_does_not_flatter_the_score():
    scored, rng = scorer("binary", table=toys.table(rows=300)), np.random.default_rng(0)
    share = scored(None).rows.y.mean()
    crossed, in_sample = [], []
    for _ in range(50):  # one draw has a standard deviation of 0.01
        guesses = {str(n): share + rng.uniform(-0.25, 0.25, 300) for n in range(400)}
        blend = choose_blend(guesses, scored(None))
        assert len(blend.weights) <= MAX_MEMBERS and sum(blend.weights.values()) == pytest.approx(1)
        crossed.append(scored(blend.output).score())
        in_sample.append(scored(sum(w * guesses[n] for n, w in blend.weights.items())).score())
    assert np.mean(crossed) < scored(np.full(300, share)).score() < np.mean(in_sample)


def test_row_weights_decide_between_models():
    heavy = np.arange(2000) % 4 == 0
    table = toys.table("multiclass", 2000).assign(w=np.where(heavy, 1000, 1))
    for settings, winner in (([], "most"), (["engine.sample_weight=w"], "heavy")):
        scored = scorer("multiclass", *settings, table=table)
        right = 0.05 + 0.85 * np.eye(3)[scored(None).rows.y]
        sides = {"heavy": heavy, "most": ~heavy}
        outputs = {name: np.where(side[:, None], right, 1 / 3) for name, side in sides.items()}
        assert choose_blend(outputs, scored(None)).weights[winner] > 0.9
