"""Settings that are each valid but cannot go together."""

from collections.abc import Sequence
from importlib.util import find_spec

from ml4ray.config.schema import Decision, Ml4Config, ProblemType
from ml4ray.config.specs import Spec, cpu_reasons
from ml4ray.config.split_rules import check_split
from ml4ray.errors import InputError, listed

BALANCE_WEIGHT = "balance_weight"
LOSS_PARAMETERS = frozenset({"objective", "loss_function", "criterion"})


def check_settings(config: Ml4Config, specs: Sequence[Spec]) -> None:
    """Refuse what can be refused before the data is read."""
    engine = config.engine
    check_split(config.split)
    if config.quantiles and config.problem_type not in (None, "quantile"):
        raise InputError(f"quantiles are for problem_type=quantile; got {config.problem_type}.")
    check_decision(config.decision)
    if engine.num_bag_folds == 1:
        raise InputError("engine.num_bag_folds must be 0 (no bagging) or at least 2; got 1.")
    if engine.num_stack_levels and not engine.num_bag_folds:
        raise InputError("engine.num_stack_levels needs bagging: set engine.num_bag_folds too.")
    for spec in specs:
        if spec.requires and find_spec(spec.requires) is None:
            mend = f"'.[{spec.extra}]' in ml4ray's folder" if spec.extra else spec.requires
            raise InputError(f"{spec.name} needs {spec.requires}: uv pip install {mend}.")
        if spec.extra and spec.has_space:
            raise InputError(f"{spec.name} cannot be searched. Give it values under `fixed`.")
        if engine.sample_weight and not spec.weights:
            raise InputError(
                f"{spec.name} takes no row weights. Clear engine.sample_weight or leave it out."
            )
    if config.roster.monotone_constraints:
        _check_monotone(config, specs)
    if config.execution.device == "cuda":
        _check_cuda(config, specs)


def check_decision(decision: Decision) -> None:
    if len(decision.given) > 1:
        raise InputError(f"decision takes one rule at a time; got {listed(decision.given)}.")


def _check_monotone(config: Ml4Config, specs: Sequence[Spec]) -> None:
    if unable := [spec.name for spec in specs if not spec.monotone]:
        raise InputError(
            f"{listed(unable)} cannot honour roster.monotone_constraints. "
            "Use GBM:gbdt, XGB:gbtree or CAT:symmetric."
        )
    for spec in specs:
        if own := [name for name in spec.fixed | spec.parameters if name.startswith("monotone_c")]:
            raise InputError(
                f"{spec.name} sets {own[0]}, which roster.monotone_constraints would replace. "
                "Give the constraints in one place."
            )
    if config.engine.num_stack_levels:
        raise InputError("A stacked model is not monotone. Set engine.num_stack_levels=0.")


def _check_cuda(config: Ml4Config, specs: Sequence[Spec]) -> None:
    if not any(spec.on_gpu for spec in specs):
        reasons = "; ".join(f"{name}, as {why}" for name, why in cpu_reasons(config).items())
        raise InputError(
            f"execution.device=cuda, but this roster runs on CPUs only: {reasons}. "
            "Use execution.device=cpu, or add a spec that uses a GPU, such as XGB."
        )


def _check_quantile(config: Ml4Config, specs: Sequence[Spec]) -> None:
    if config.roster.monotone_constraints:
        raise InputError("The boosters cannot keep roster.monotone_constraints on quantiles.")
    for spec in specs:
        if own := LOSS_PARAMETERS & {*spec.fixed, *spec.parameters}:
            raise InputError(f"{spec.name} sets {min(own)}, but quantiles need the pinball loss.")


def check_task(config: Ml4Config, specs: Sequence[Spec], task: ProblemType) -> None:
    """Refuse what does not suit the problem type."""
    for spec in specs:
        if task not in spec.tasks:
            raise InputError(
                f"{spec.name} cannot fit a {task} problem, only {' and '.join(spec.tasks)}. "
                "Choose another spec."
            )
    if config.roster.monotone_constraints and task == "multiclass":
        raise InputError("roster.monotone_constraints has no meaning for a multiclass label.")
    if task == "quantile":
        _check_quantile(config, specs)
    balanced = config.engine.sample_weight == BALANCE_WEIGHT and task in ("binary", "multiclass")
    if balanced and config.hpo.provider == "ml4_optuna":
        raise InputError(
            "engine.sample_weight=balance_weight settles the class balance that ml4_optuna is "
            "meant to search. Clear engine.sample_weight, or set hpo.provider to none or autogluon."
        )
