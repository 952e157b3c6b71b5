"""A roster run, from the user's table to a published run folder."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import optuna

from ml4ray.automl.cluster import Cluster
from ml4ray.automl.deciding import has_rule, replace_rule
from ml4ray.automl.fingerprint import digests_of, fingerprint_of
from ml4ray.automl.members import plan_ensemble
from ml4ray.automl.placement import check_head_gpu
from ml4ray.automl.preparing import Generated, announce, generate_features
from ml4ray.automl.problem import Problem, Sources
from ml4ray.automl.sampling import Spread, opened_problem
from ml4ray.automl.searching import Given, Search, Searched
from ml4ray.config import Ml4Config
from ml4ray.data.locations import Location
from ml4ray.ensemble.plan import EnsemblePlan
from ml4ray.errors import listed
from ml4ray.host.scratch import Scratch
from ml4ray.inference.saving import LIGHT_MODEL
from ml4ray.report.search_report import search_warnings
from ml4ray.runs.folder import open_for_writing
from ml4ray.runs.journal import Journal, RunOptions, open_journal
from ml4ray.runs.layout import COMMON_FILES, INPUT_ROWS, TRAINING_SUMMARY, UNSEEN
from ml4ray.serving.run import Run

_FILES = (
    *COMMON_FILES,
    *("ensemble_composition.json", "report.html", "predictor/predictor.pkl"),
    *(LIGHT_MODEL, UNSEEN, INPUT_ROWS, TRAINING_SUMMARY),
)


def run_roster(
    sources: Sources,
    label: str | None,
    config: Ml4Config,
    path: Location | None,
    winners: Mapping[str, dict[str, Any]] | None,
    members: Given | None,
    options: RunOptions,
) -> Run:
    """Do what `fit_pipeline` describes."""
    store = open_for_writing(path, reads=sources, writes=_FILES)
    with opened_problem(sources, label, config, options) as (problem, spread):
        check_head_gpu(problem, options.address)
        fingerprint = fingerprint_of(problem)
        if spread:
            fingerprint.fixed["the rows outside the sample"] = spread.census.digest
        digests = digests_of(problem, fingerprint, [winners, members])
        with open_journal(store, fingerprint, options) as journal, Scratch() as bundle:
            if journal.folder.has_published(digests):
                _finish_again(problem, journal)
            else:
                spaces, named = problem.spaces.items(), winners or {}
                winners = {name: named.get(name) or space.defaults() for name, space in spaces}
                given = _given(problem, winners, members or {})
                with journal.stage("prepare"):
                    announce(problem, journal)
                on_ray = partial(_on_all_rows, spread) if spread else _on_whole_table
                trained = on_ray(problem, given, journal, options.address)
                _finish(problem, trained, digests, winners, journal, bundle)
    return Run(store)


def _finish_again(problem: Problem, journal: Journal) -> None:
    decision, tables = problem.config.decision, (problem.dataset.rows, problem.test)
    if has_rule(Run(journal.folder.store), decision, *tables):
        journal.note("This run had already finished. --overwrite would repeat it.")
    else:
        journal.note("Only the decision rule or its amounts changed, so nothing is fitted again.")
        replace_rule(journal.folder, decision, lambda: tables, reread=True)


def _given(problem: Problem, winners: Mapping[str, dict[str, Any]], members: Given) -> Given:
    """Return the parameters to fit for each spec that is not searched."""
    names = [spec.name for spec in problem.specs if spec not in problem.searched]
    given = {name: members.get(name, [winners[name]]) for name in names}
    return given if any(given.values()) else {name: [winners[name]] for name in names}


def _warm_up() -> None:
    """Import what publishing needs while the workers fit, when the driver is idle."""
    import_module("ml4ray.automl.publishing")
    storage = optuna.storages.RDBStorage("sqlite://")  # this loads all of Optuna's migrations
    storage.engine.dispose()


class _Trained(NamedTuple):
    """What the steps on Ray hand to those on the head."""

    problem: Problem  # as the final fit is to take it
    searched: Searched
    generated: Generated
    plan: EnsemblePlan


def _on_whole_table(
    problem: Problem, given: Given, journal: Journal, address: str | None
) -> _Trained:
    with ThreadPoolExecutor(1) as background, Cluster(problem, journal, address) as cluster:
        generating = background.submit(generate_features, problem)
        if problem.searched:
            background.submit(_warm_up)
        searched = Search(problem, given, generating, journal, cluster).run()
        generated = generating.result()
        generated.rows = None
        plan = plan_ensemble(problem, searched.outcomes, given, generated, journal, cluster)
    return _Trained(problem, searched, generated, plan)


def _on_all_rows(
    spread: Spread, problem: Problem, given: Given, journal: Journal, address: str | None
) -> _Trained:
    from ml4ray.automl.all_rows import AllRows, TableCluster, as_given

    given = as_given(given, problem.config)
    with ThreadPoolExecutor(1) as background, TableCluster(problem, journal, address) as cluster:
        generating = background.submit(generate_features, problem, spread.census.levels)
        all_rows = AllRows(problem, spread, generating.result(), journal, cluster)
        background.submit(_warm_up)
        searched = Search(all_rows.search_stage(), given, generating, journal, cluster).run()
        final, plan = all_rows.plan(searched.outcomes, given)
    return _Trained(final, searched, generating.result(), plan)


def _finish(
    problem: Problem,
    trained: _Trained,
    digests: Mapping[str, str],
    winners: dict[str, dict[str, Any]],
    journal: Journal,
    bundle: Path,
) -> None:
    final, searched, generated, plan = trained
    used = set(generated.features.features_in)
    if unused := [name for name in problem.dataset.schema.names if name not in used]:
        dropped = listed(unused, 50)
        journal.note(f"Dropped, as they repeat another column or hardly vary: {dropped}.")
    outcomes = searched.outcomes.items()
    late = [name for name, each in outcomes if each.stopped_by_budget and not each.candidates]
    if late and not problem.table_rows and any(member.kept for member in plan.members):
        journal.warn(f"The time limit left no room for {' or '.join(late)}.")
    trials = {spec.name: spec.trials(problem.config.hpo.num_trials) for spec in problem.searched}
    searched = replace(searched, outcomes={name: searched.outcomes[name] for name in trials})
    for warning in search_warnings(searched.outcomes, trials):
        journal.warn(warning)
    winners = winners | {name: each.winner.params for name, each in outcomes if each.winner}

    # These import AutoGluon, which the background thread has done by now.
    from ml4ray.automl.fitting import fit_members, steady_fits
    from ml4ray.automl.publishing import publish

    with steady_fits(journal):
        fitted = fit_members(final, generated, plan, journal, bundle / "predictor")
    publish(problem, searched, winners, fitted, digests, journal, bundle)
