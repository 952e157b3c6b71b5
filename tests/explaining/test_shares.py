"""The arithmetic of explanations, on models that are plain functions."""

from itertools import permutations

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.special import expit, softmax

from ml4ray.explaining import sampling
from ml4ray.explaining.sampling import Sampler
from ml4ray.explaining.shares import Shares

SCORES = st.floats(-8, 8).map(lambda score: round(score, 3))


@given(arrays(float, 3, elements=SCORES), arrays(float, (2, 3, 4), elements=SCORES))
def test_parts_add_up_beyond_any_link_and_an_unused_column_gets_nothing(base, parts):
    parts[:, :, 0] = 0
    scores = Shares(base, parts)
    single, joint = scores.through(expit), scores.through_softmax()
    np.testing.assert_allclose(single.total, expit(scores.total), atol=1e-9)
    np.testing.assert_allclose(joint.total, softmax(scores.total, axis=1), atol=1e-9)
    assert (single.parts * parts >= 0).all()
    assert not single.parts[:, :, 0].any() and not joint.parts[:, :, 0].any()


def test_parts_that_cancel_out_keep_their_size():
    shares = Shares(np.zeros(1), np.array([[[2.0, -2.0]]])).through(expit)
    np.testing.assert_allclose(shares.parts.ravel(), [0.5, -0.5], atol=1e-6)


def test_two_classes_by_softmax_are_as_one_by_its_logit():
    scores = Shares(np.array([0.3, -1]), np.random.default_rng(0).normal(size=(20, 2, 3)))
    logits = Shares(np.diff(scores.base), np.diff(scores.parts, axis=1))
    parts = scores.through_softmax().parts
    np.testing.assert_allclose(parts[:, 1:], logits.through(expit).parts, atol=1e-8)
    np.testing.assert_allclose(parts.sum(axis=1), 0, atol=1e-8)


def test_sampling_gives_the_shapley_values_of_pairwise_terms(monkeypatch):
    def model(X):
        return (2 * X["a"] + X["a"] * X["b"] + X["b"] * (X["kind"] == "x")).to_numpy()[:, None]

    def rows(count, levels):
        numbers = pd.DataFrame(rng.normal(size=(count, 3)), columns=["a", "b", "unused"])
        return numbers.assign(kind=pd.Categorical(rng.choice(levels, count)))

    rng = np.random.default_rng(0)
    references, X = rows(4, ["x", "y"]), rows(3, ["x", "z"])
    exact = pd.DataFrame(0.0, X.index, X.columns)
    for order in permutations(X.columns):
        for number, row in X.iterrows():
            walk = references.copy()
            for name in order:
                before, walk[name] = model(walk).mean(), row[name]
                exact.loc[number, name] += (model(walk).mean() - before) / 24
    for cells in (sampling.CELLS, 20):  # the second is less than one row's walks
        monkeypatch.setattr(sampling, "CELLS", cells)
        shares = Sampler(model, references, 4)(X)
        np.testing.assert_allclose(shares.parts[:, 0], exact, atol=1e-12)
        np.testing.assert_allclose(shares.total, model(X))
