"""A plain Optuna study in a SQLite file, such as one that a run exported."""

import sqlite3
import time
import warnings
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import optuna
from optuna.trial import TrialState

from ml4ray.errors import InputError
from ml4ray.search.samplers import make_sampler

__all__ = ["StudyResult", "run_study"]


@dataclass(frozen=True)
class StudyResult:
    """The best finished trial of the whole study. `n_failed` counts this call's trials only."""

    best_value: float | None
    best_params: dict[str, Any]
    n_trials: int
    n_completed: int
    n_pruned: int
    n_failed: int
    stopped_early: bool
    stopped_by_budget: bool
    study: optuna.Study


def run_study(
    objective: Callable[[optuna.Trial], float],
    *,
    direction: Literal["maximize", "minimize"],
    n_trials: int,
    seed: int,
    study_name: str = "study",
    storage_dir: str | Path | None = None,
    resume: bool = False,
    patience: int | None = None,
    optimum: float | None = None,
    timeout: float | None = None,
) -> StudyResult:
    """Run `n_trials` trials of a seeded, grouped TPE study, one after another in this process.

    Args:
        objective: Scores one trial. An error in it fails that trial alone.
        storage_dir: The folder of `study_name.db`. Without one, the study is kept in memory.
        resume: Whether to add to that file's trials. Otherwise, or if it is unusable, the file is
            renamed and the study starts afresh.
        patience: Stop after this many finished trials in a row without a new best.
        optimum: Stop at this value.
        timeout: Start no trial after this many seconds.

    Raises:
        InputError: The seed is no integer, or the direction is unknown or not the stored one.

    >>> run_study(objective, direction="maximize", n_trials=20, seed=42).best_params
    """
    if not isinstance(seed, int):
        raise InputError(f"seed must be an integer, so that the study repeats; got {seed!r}.")
    if direction not in ("maximize", "minimize"):
        raise InputError(f"direction must be 'maximize' or 'minimize'; got {direction!r}.")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    file = None if storage_dir is None else Path(storage_dir, f"{study_name}.db")
    storage = None if file is None else _storage(file, resume)
    study = optuna.create_study(
        storage=storage, study_name=study_name, direction=direction, load_if_exists=True
    )
    if (stored := study.direction.name.lower()) != direction:
        raise InputError(f"The stored study has the direction {stored}, not {direction}.")
    before = len(study.trials)
    # A file holds no random state, and the same seed would repeat the first draws.
    study.sampler = make_sampler("tpe", (seed + before) % 2**32)
    with warnings.catch_warnings(action="ignore"):
        study.pruner = optuna.pruners.WilcoxonPruner()
    rule = _EarlyStop(patience, optimum)
    start = time.monotonic()
    study.optimize(objective, n_trials, timeout, catch=(Exception,), callbacks=[rule])

    states = [trial.state for trial in study.get_trials(deepcopy=False)]
    failed, ran = states[before:].count(TrialState.FAIL), len(states) - before
    if failed:
        warnings.warn(f"{study_name}: {failed} of {ran} trials failed.", stacklevel=2)
    best = study.best_trial if TrialState.COMPLETE in states else None
    out_of_time = timeout is not None and time.monotonic() - start >= timeout
    return StudyResult(
        best.value if best else None,
        best.params if best else {},
        len(states),
        states.count(TrialState.COMPLETE),
        states.count(TrialState.PRUNED),
        failed,
        rule.fired,
        out_of_time and not rule.fired and ran < n_trials,
        study,
    )


@dataclass
class _EarlyStop:
    patience: int | None
    optimum: float | None
    since_best: int = 0
    fired: bool = False

    def __call__(self, study: optuna.Study, trial: optuna.trial.FrozenTrial) -> None:
        if trial.state != TrialState.COMPLETE:
            return
        self.since_best = 0 if study.best_trial.number == trial.number else self.since_best + 1
        sign = 1 if study.direction == optuna.study.StudyDirection.MAXIMIZE else -1
        perfect = self.optimum is not None and sign * (study.best_value - self.optimum) >= 0
        if perfect or self.since_best == self.patience:
            self.fired = True
            study.stop()


def _storage(file: Path, resume: bool) -> str | None:
    """Return the file's URL, or None, for a study in memory, if an old file is in the way."""
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        if file.exists() and not (resume and _is_usable(file)):
            aside = file.rename(file.with_name(f"{file.name}.{time.time_ns()}.old"))
            warnings.warn(f"The study starts afresh; its old file is now {aside}.", stacklevel=3)
    except OSError as error:
        warnings.warn(f"The study runs in memory, as {file} cannot be used: {error}", stacklevel=3)
        return None
    return f"sqlite:///{file.absolute()}"


def _is_usable(file: Path) -> bool:
    with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(file)) as connection:
        connection.execute("SELECT 1 FROM trials, version_info LIMIT 1")
        return connection.execute("PRAGMA quick_check").fetchone() == ("ok",)
    return False
