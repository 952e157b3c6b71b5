"""A run's stages, in order."""

import threading
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ml4ray.automl import fingerprint, preparing
from ml4ray.automl.problem import Problem
from ml4ray.automl.search_report import search_warnings
from ml4ray.automl.searching import search
from ml4ray.config import Ml4Config
from ml4ray.config.presets import is_recipe
from ml4ray.data.locations import Location
from ml4ray.errors import InputError
from ml4ray.events import Observer
from ml4ray.fits.records import Winner
from ml4ray.host.quiet import quiet
from ml4ray.host.scratch import Scratch
from ml4ray.runs import folder
from ml4ray.runs.journal import Journal
from ml4ray.runs.layout import COMMON_FILES
from ml4ray.serving.run import Run

_FILES = (*COMMON_FILES, "ensemble_composition.json", "report.html", "predictor/predictor.pkl")


def fit_pipeline(
    data: Any,
    label: str | None = None,
    config: Ml4Config | Mapping[str, Any] | None = None,
    path: Location | None = None,
    *,
    test: Any = None,
    address: str | None = None,
    overwrite: bool = False,
    on_event: Observer | None = None,
    cancel: threading.Event | None = None,
    winners: Mapping[str, dict[str, Any]] | None = None,
    started: float | None = None,
) -> Any:
    """Search, fit and evaluate a model for `label`, and write the run to `path`.

    >>> run = fit_pipeline("train.csv", "y", Ml4Config.preset("tuned_ensemble"), "runs/a")

    `data` and `test` are paths, URIs or tables. Calling again with the same question continues
    the run in `path`. Without a path, the run's files go when the returned object does. Setting
    `cancel` raises Cancelled. `winners` gives specs their hyperparameters where nothing is
    searched, and `started` is the time.time() from which the time limit counts.

    Returns a `Run`, or for a config with a `modeling` block a `RecipeRun`.
    """
    started = started or time.time()
    if isinstance(config, Mapping) and is_recipe(config):
        if test is not None:
            raise InputError("A recipe's test rows come from its TrainTestSplitter step.")
        from ml4ray.recipes.running import run_recipe

        with quiet():
            return run_recipe(
                data, label, config, path, address, overwrite, started, on_event, cancel
            )
    if not isinstance(config, Ml4Config):
        config = Ml4Config.from_dict(config or {})
    config = config.model_copy(deep=True)
    with quiet():
        store = folder.open_for_writing(path, reads=[data, test], writes=_FILES)
        problem = Problem.of(data, label, config, test)
        question = fingerprint.fingerprint_of(problem)
        fingerprints = fingerprint.digests_of(problem, question, winners)
        with folder.lock(store, question, overwrite=overwrite) as locked, Scratch() as bundle:
            journal = Journal(locked, started, on_event, cancel)
            if locked.has_published(fingerprints):
                journal.note("This run had already finished. --overwrite would repeat it.")
            else:
                _run_stages(problem, fingerprints, winners or {}, journal, address, bundle)
    return Run(store)


def _run_stages(
    problem: Problem,
    fingerprints: Mapping[str, str],
    given: Mapping[str, dict[str, Any]],
    journal: Journal,
    address: str | None,
    bundle: Path,
) -> None:
    with ThreadPoolExecutor(1) as background:
        with journal.stage("prepare"):
            preparing.announce(problem, journal)
            generated = background.submit(preparing.generate_features, problem)
        searched = search(problem, generated, journal, address)
        features = generated.result().features
    preparing.report_unused(problem, features, journal)
    trials = {spec.name: spec.trials(problem.config.hpo.num_trials) for spec in problem.searched}
    for warning in search_warnings(searched.outcomes, trials):
        journal.warn(warning)
    winners = {
        name: Winner(given.get(name) or space.defaults()) for name, space in problem.spaces.items()
    }
    winners |= {
        name: outcome.winner for name, outcome in searched.outcomes.items() if outcome.winner
    }

    # These import AutoGluon, which the background thread has done by now.
    from ml4ray.automl.fitting import fit_winners
    from ml4ray.automl.publishing import publish

    fitted = fit_winners(problem, generated.result(), winners, journal, bundle / "predictor")
    publish(problem, searched, winners, fitted, fingerprints, journal, bundle)
