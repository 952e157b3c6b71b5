"""GPUs on a real Ray. They are only numbers there, so that the fits themselves run on CPUs."""

import os
from dataclasses import dataclass, replace

import pytest
import ray
import toys

from ml4ray import InputError, fit_pipeline, load
from ml4ray.distributed.budget_actor import SearchLimits
from ml4ray.distributed.study_group import StudyGroup, dismiss
from ml4ray.errors import NoWorkers
from ml4ray.host.gpus import gpu_count
from ml4ray.runs.journal import Journal

CUDA = "execution.device=cuda", "roster.models=[GBM, XGB]"
SMALL = {"num_trials": 6, "accelerate": False, "patience_trials": None}


@pytest.fixture
def gpu_node(cluster):
    node = cluster.add_private_node(num_cpus=1, num_gpus=2)
    yield node.node_id[:8]
    cluster.remove_node(node)


@dataclass
class Results:
    seen: list

    def update(self, study, update):
        self.seen += update.results

    def tick(self, cpus):
        return False


def whole_gpus():
    plan = toys.plan("XGB:gbtree", rows=10**8, **SMALL)
    return replace(plan, fits=replace(plan.fits, gpu=True))


def search(plan, evaluator, idle=None, **limits):
    with StudyGroup([plan.name], SearchLimits(gpu_studies=(plan.name,), **limits), idle) as group:
        group.put(evaluator)
        return group.run([plan], (), results := Results([])), results.seen


def test_a_cluster_without_gpus_is_refused_before_any_fit(cluster, tmp_path):
    events = []
    with pytest.raises(InputError, match="no node of the Ray cluster has both a GPU and a CPU"):
        config = toys.config("tuned_single", *CUDA)
        fit_pipeline(toys.table(), "y", config, tmp_path, on_event=events.append)
    assert not [event for event in events if event.kind == "optuna_trial"]


def test_a_study_waits_only_so_long_for_a_gpu(cluster):
    with pytest.raises(NoWorkers, match=r"offered Ray a GPU .* 'XGB:gbtree' cannot be fitted"):
        search(whole_gpus(), toys.ToyEvaluator(), worker_wait=0.5)


@pytest.mark.skipif(bool(gpu_count()), reason="it expects the warning of a GPU that is not there")
def test_trials_candidates_and_refits_reserve_gpus(gpu_node, tmp_path, monkeypatch):
    logged, record = [], Journal.record
    monkeypatch.setattr(Journal, "record", lambda j, new: (logged.extend(new), record(j, new))[1])
    config = toys.config("tuned_single", *CUDA, "hpo.num_trials=2", "hpo.cv_folds=1")
    config.hpo.spaces = {"GBM": {"fixed": {"num_boost_round": {"value": 1}}}}  # so that XGB ships
    run = fit_pipeline(toys.table(), "y", config, tmp_path)
    assert {(r.study, r.gpus) for r in logged} == {("GBM:gbdt", 0), ("XGB:gbtree", 0.25)}
    on_gpus = [result for result in logged if result.gpus]
    assert {result.node for result in on_gpus} == {gpu_node}
    assert {"trial", "portfolio", "refit"} <= {result.key.stage for result in on_gpus}
    assert sum("reserved a GPU" in text and gpu_node in text for text in run.warnings) == 1
    assert load(tmp_path).predict(toys.table()).equals(run.predict(toys.table()))


def test_no_worker_moves_to_another_gpu_of_its_node(gpu_node):
    @ray.remote(num_gpus=1, num_cpus=0)
    class Holder:
        def gpu(self):
            return os.environ["CUDA_VISIBLE_DEVICES"]

    class Seeing(toys.ToyEvaluator):
        def evaluate(self, fit, seconds):
            score, gpu = super().evaluate(fit, seconds), os.environ["CUDA_VISIBLE_DEVICES"]
            return replace(score, detail={**score.detail, "gpu": gpu})

    holders = [Holder.remote(), Holder.remote()]
    ray.get([holder.gpu.remote() for holder in holders])
    seen, idle = [], {}
    for holder in holders:  # each search has one GPU, and finds the worker that had the other
        ray.kill(holder)
        outcomes, results = search(whole_gpus(), Seeing(), idle)
        assert [trial.state for trial in outcomes["XGB:gbtree"].trials] == ["complete"] * 6
        seen += [(result.score.detail["pid"], result.score.detail["gpu"]) for result in results]
        if holder is holders[0]:
            ray.get((successor := Holder.remote()).gpu.remote())
    ray.kill(successor)
    dismiss(idle)
    assert len({gpu for _, gpu in seen}) == 2 and len(set(seen)) == len(dict(seen))
