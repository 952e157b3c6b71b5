"""The specs of the `torch` extra. These are skipped where it is not installed."""

import numpy as np
import pytest
import toys

from ml4ray import fit_pipeline, load
from ml4ray.automl.preparing import fold_fitter, generate_features, refitter
from ml4ray.automl.problem import Problem
from ml4ray.ensemble.plan import EnsemblePlan, Member
from ml4ray.fits.kept import KeptFit
from ml4ray.fits.records import FitKey, FitRequest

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


@pytest.mark.parametrize("bag", [0, 2])
@pytest.mark.parametrize("name", ["NN_TORCH", "FASTAI"])
def test_the_head_adopts_the_networks_that_workers_fit_for_a_gpu(name, bag, tmp_path):
    settings = f"roster.models=[{name}]", f"engine.num_bag_folds={bag}", "execution.device=cuda"
    problem = Problem.of(toys.table(rows=600), "y", toys.config("untuned_single", *settings))
    generated, params = generate_features(problem), problem.spaces[name].defaults()

    def fitted(fitter, fold, params):
        request = FitRequest(name, FitKey("given", 0, fold), {}, params, keep=np.inf, gpus=0.25)
        return fitter.evaluate(request, 600)

    fitter = fold_fitter(problem, generated)
    scores = [fitted(fitter, fold, params) for fold in fitter.bag]
    kept = [KeptFit.unpack(score.model) for score in scores]
    refit = fitted(refitter(problem, generated), 0, params | scores[0].detail["trained"])
    member = Member("Net", problem.specs[0], params, kept, KeptFit.unpack(refit.model))
    final = toys.final_fit(problem)
    predictor, _ = final.fit(EnsemblePlan([member]), None, tmp_path)
    model = final.model_name("Net")
    seconds = predictor.leaderboard().set_index("model")["fit_time"][model]
    assert seconds == pytest.approx(sum(fit.fit_seconds for fit in kept), abs=0.5)
    final.refit(predictor, [member], [model])
    new = toys.table(rows=600, seed=1)
    right = predictor.predict(new, model=f"{model}_FULL") == new["y"]
    assert right.mean() > new["y"].value_counts(normalize=True).max() + 0.05
