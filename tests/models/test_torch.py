"""The specs of the `torch` extra. These are skipped where it is not installed."""

import numpy as np
import pytest
import toys

from ml4ray import fit_pipeline, load

pytest.importorskip("fastai")


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
@pytest.mark.parametrize("spec", ["NN_TORCH", "FASTAI"])
def test_a_network_learns_in_a_bag_and_predicts_once_loaded(spec, task, tmp_path):
    settings = f"roster.models=[{spec}]", "engine.num_bag_folds=2"
    config = toys.config("untuned_ensemble", *settings)
    run = fit_pipeline(toys.table(task, 600), "y", config, tmp_path / "run")
    new = toys.table(task, 600, seed=1)
    predicted = load(run.path).predict(new)
    assert run.warnings == [] and predicted.equals(run.predict(new))
    if task == "regression":
        assert np.mean((predicted - new["y"]) ** 2) < new["y"].var() / 2
    else:
        assert (predicted == new["y"]).mean() > new["y"].value_counts(normalize=True).max() + 0.05
