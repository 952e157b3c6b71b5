"""Where a spec's fits run: on the head or on the cluster, and whether a GPU is there for them."""

import os
import sys

from ml4ray.automl.problem import Problem
from ml4ray.config import Ml4Config
from ml4ray.config.rules import BALANCE_WEIGHT
from ml4ray.config.specs import Spec, cpu_reasons
from ml4ray.errors import InputError, listed
from ml4ray.host.gpus import gpu_count


def goes_to_cluster(problem: Problem, spec: Spec, address: str | None) -> bool:
    """Whether the fits of a spec that no study asks for go to the cluster."""
    config = problem.config
    # An embedded Ray has only the head's cores and GPUs, so it is not started for these alone.
    named = address or os.environ.get("RAY_ADDRESS")
    there = problem.searched or named or (spec.on_gpu and _is_connected())
    plain = config.hpo.provider != "autogluon" and config.engine.sample_weight != BALANCE_WEIGHT
    if not (there and plain and config.execution.final_fit == "cluster"):
        return False
    if not spec.extra:
        return True
    # Workers may lack an extra, so they get such a spec only for a GPU that the head has not.
    # A class that the user chose for it is AutoGluon's, which cannot adopt a worker's fit.
    return spec.on_gpu and spec.model.startswith("ml4ray.") and not gpu_count()


def check_head_gpu(problem: Problem, address: str | None) -> None:
    """Refuse a run whose fits could only use a GPU of this machine, if it has none."""
    specs = [spec for spec in problem.specs if spec.on_gpu]
    if not specs or gpu_count():
        return
    address = address or os.environ.get("RAY_ADDRESS")
    if address in (None, "", "local") and not _is_connected():
        raise InputError(
            "execution.device=cuda, but NVIDIA's driver finds no GPU on this machine. Use "
            "execution.device=cpu, or --address for a cluster that has GPUs."
        )
    unsearched = (spec for spec in specs if spec not in problem.searched)
    if here := [spec.name for spec in unsearched if not goes_to_cluster(problem, spec, address)]:
        raise InputError(
            f"execution.device=cuda, but the head fits {listed(here)} itself, and has no GPU. Use "
            "execution.device=cpu, or execution.final_fit=cluster without hpo.provider=autogluon "
            "and engine.sample_weight=balance_weight."
        )


def no_gpu_in_cluster() -> InputError:
    return InputError(
        "execution.device=cuda, but no node of the Ray cluster has both a GPU and a CPU to offer. "
        "Add such a node and repeat the command, or use execution.device=cpu with --overwrite."
    )


def gpu_notes(config: Ml4Config) -> list[str]:
    """Tell the user which specs stay on CPUs in a run on GPUs."""
    reasons = cpu_reasons(config) if config.execution.device == "cuda" else {}
    return [f"{name} stays on CPUs, as {why}." for name, why in reasons.items()]


def _is_connected() -> bool:
    """Whether the caller has connected to Ray. If nothing has imported it, nothing has."""
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()
