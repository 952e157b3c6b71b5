"""The seeded Optuna samplers."""

import warnings
from functools import partial

import optuna
from optuna import samplers


def make_sampler(name: str, seed: int, startup: int = 10) -> samplers.BaseSampler:
    """Return the sampler "tpe", "cmaes" or "random". The first two learn after `startup` trials."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        if name == "random":
            return samplers.RandomSampler(seed)
        if name == "cmaes":
            return samplers.CmaEsSampler(seed=seed, n_startup_trials=startup)
        grouped = partial(samplers.TPESampler, multivariate=True, group=True)
        return grouped(seed=seed, n_startup_trials=startup)
