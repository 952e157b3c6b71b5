"""A roster run, from the user's table to a published run folder."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ml4ray.automl.fingerprint import digests_of, fingerprint_of
from ml4ray.automl.preparing import announce, generate_features
from ml4ray.automl.problem import Problem
from ml4ray.automl.searching import search
from ml4ray.config import Ml4Config
from ml4ray.data.locations import Location
from ml4ray.errors import listed
from ml4ray.fits.outcomes import Winner
from ml4ray.host.scratch import Scratch
from ml4ray.report.search_report import search_warnings
from ml4ray.runs.folder import open_for_writing
from ml4ray.runs.journal import Journal, RunOptions, open_journal
from ml4ray.runs.layout import COMMON_FILES
from ml4ray.serving.run import Run

_FILES = (*COMMON_FILES, "ensemble_composition.json", "report.html", "predictor/predictor.pkl")


def run_roster(
    data: Any,
    label: str | None,
    config: Ml4Config,
    path: Location | None,
    test: Any,
    given: Mapping[str, dict[str, Any]] | None,
    options: RunOptions,
) -> Run:
    """Do what `fit_pipeline` describes. `given` are the hyperparameters of unsearched specs."""
    store = open_for_writing(path, reads=[data, test], writes=_FILES)
    problem = Problem.of(data, label, config, test)
    fingerprint = fingerprint_of(problem)
    digests = digests_of(problem, fingerprint, given)
    with open_journal(store, fingerprint, options) as journal, Scratch() as bundle:
        if journal.folder.has_published(digests):
            journal.note("This run had already finished. --overwrite would repeat it.")
        else:
            _run_steps(problem, digests, given or {}, journal, options.address, bundle)
    return Run(store)


def _run_steps(
    problem: Problem,
    digests: Mapping[str, str],
    given: Mapping[str, dict[str, Any]],
    journal: Journal,
    address: str | None,
    bundle: Path,
) -> None:
    with ThreadPoolExecutor(1) as background:
        with journal.stage("prepare"):
            announce(problem, journal)
            generating = background.submit(generate_features, problem)
        searched = search(problem, generating, journal, address)
        generated = generating.result()
    used = set(generated.features.features_in)
    if unused := [name for name in problem.dataset.schema.names if name not in used]:
        dropped = listed(unused, 50)
        journal.note(f"Dropped, as they repeat another column or hardly vary: {dropped}.")
    trials = {spec.name: spec.trials(problem.config.hpo.num_trials) for spec in problem.searched}
    for warning in search_warnings(searched.outcomes, trials):
        journal.warn(warning)
    winners = {name: Winner(given.get(name) or s.defaults()) for name, s in problem.spaces.items()}
    winners |= {name: each.winner for name, each in searched.outcomes.items() if each.winner}

    # These import AutoGluon, which the background thread has done by now.
    from ml4ray.automl.fitting import fit_winners, steady_fits
    from ml4ray.automl.publishing import publish

    with steady_fits(journal):
        fitted = fit_winners(problem, generated, winners, journal, bundle / "predictor")
    publish(problem, searched, winners, fitted, digests, journal, bundle)
