"""The driver's side of a search: it owns the data and the actors, and replaces those that die."""

import time
import uuid
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Protocol, Self

import ray
from ray import ObjectRef, exceptions
from ray.actor import ActorHandle

from ml4ray.distributed.budget_actor import BudgetActor, SearchLimits
from ml4ray.distributed.fit_task import Evaluator, Workload
from ml4ray.distributed.session import ON_HEAD, cluster_capacity
from ml4ray.distributed.study_actor import StudyActor, StudyUpdate
from ml4ray.errors import NoWorkers, RunError, listed
from ml4ray.fits.outcomes import StudyOutcome
from ml4ray.fits.records import FitResult
from ml4ray.host.versions import package_versions, versions_of
from ml4ray.search.study import StudyFactory

ABANDON_SECONDS = 1.5
LEAVE_SECONDS = 0.5
MAX_RESTARTS = 10  # of one actor, with no new result in between

Actors = dict[str | None, ActorHandle]  # by study, with the budget under None


def dismiss(actors: Actors) -> None:
    """End actors. A study's is asked first, or the dashboard shows its last fits as running."""
    calls: list[ObjectRef] = [actor.leave.remote() for study, actor in actors.items() if study]
    if calls:
        ray.wait(calls, num_returns=len(calls), timeout=LEAVE_SECONDS)
    for actor in actors.values():
        ray.kill(actor)


class Monitor(Protocol):
    """Follows a search on the driver."""

    def update(self, study: str, update: StudyUpdate) -> None: ...

    def tick(self, cpus: int) -> bool:
        """Called a few times a second. True asks to wind the search down; raising cancels it."""


class StudyGroup:
    """Runs studies side by side on a connected Ray, and leaves nothing behind on it.

    The actors start on entry, so that their `imports` overlap the driver's own preparation. Given
    `idle_actors`, it takes its actors from there and leaves them there for the next search.
    """

    def __init__(
        self,
        studies: Sequence[str],
        limits: SearchLimits,
        idle_actors: Actors | None = None,
        imports: Sequence[str] = (),
    ) -> None:
        self._imports = imports
        self._names = studies
        self._limits = limits
        self._idle_actors = idle_actors
        self._actors: Actors = {}
        self._restarts: dict[str | None, int] = defaultdict(int)
        self._results: dict[str, list[FitResult]] = defaultdict(list)
        self._outcomes: dict[str | None, StudyOutcome] = {}
        self._reported: set[tuple[str, int]] = set()
        self._polls: dict[ObjectRef, str] = {}
        self._liveness_calls: dict[ObjectRef, str | None] = {}  # end only if their actor fails

    def __enter__(self) -> Self:
        for name in (None, *self._names):
            if self._idle_actors and name in self._idle_actors:
                self._actors[name] = self._idle_actors.pop(name)
            else:
                self._spawn(name)
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, _: object) -> None:
        running = filter(None, self._liveness_calls.values())
        calls: list[ObjectRef] = [self._actors[study].abandon.remote() for study in running]
        busy = ray.wait(calls, num_returns=len(calls), timeout=ABANDON_SECONDS)[1] if calls else []
        if self._idle_actors is not None and error is None and not busy:
            self._idle_actors.update(self._actors)
            return
        dismiss(self._actors)

    def put(self, evaluator: Evaluator, *imports: str, libraries: Iterable[str] = ()) -> None:
        """Put the data in the object store, once for all fits, with the modules that it needs.

        Workers must have the driver's versions of ml4ray's packages, and of these `libraries`.
        """
        versions = package_versions() | versions_of(libraries)
        self._workload = Workload(ray.put(evaluator), tuple(versions.items()), imports)

    def run(
        self, factories: Sequence[StudyFactory], history: Iterable[FitResult], *monitors: Monitor
    ) -> dict[str, StudyOutcome]:
        """Continue the studies from `history` until all have ended."""
        self._factories = {factory.name: factory for factory in factories}
        for result in history:
            self._results[result.study].append(result)
        for name in self._actors:
            self._begin(name)
        outcomes = self._outcomes
        cpus, looked = 0, 0.0
        had_cpus = had_gpus = time.monotonic()
        # An actor learns of the budget from a poll, so none may wait for a monitor's first tick.
        self._poll(wind_down=False)
        while len(outcomes) < len(factories):
            if time.monotonic() - looked > 1:
                capacity, looked = cluster_capacity(), time.monotonic()
                cpus, need_gpus = capacity.cpus, sorted(self._limits.gpu_studies - outcomes.keys())
                had_cpus = looked if cpus else had_cpus
                had_gpus = looked if capacity.gpus or not need_gpus else had_gpus
                self._check_patience("CPU", looked - had_cpus, "no fit can run")
                self._check_patience(
                    "GPU", looked - had_gpus, f"{listed(need_gpus)} cannot be fitted"
                )
            asked = [monitor.tick(cpus) for monitor in monitors]  # every monitor must tick
            self._poll(wind_down=any(asked))
            calls = [*self._liveness_calls, *self._polls]
            ray.wait(calls, timeout=0.5)
            # Take all that are ready: Ray could name a dead actor's failed poll every time.
            for ref in ray.wait(calls, num_returns=len(calls), timeout=0)[0]:
                if ref in self._liveness_calls:
                    self._replace(ref)
                elif ref in self._polls:
                    self._collect(ref, monitors)
        return {name: outcomes[name] for name in self._factories}

    def _poll(self, *, wind_down: bool) -> None:
        for name in self._factories.keys() - self._outcomes.keys() - set(self._polls.values()):
            self._polls[self._actors[name].poll.remote(self._actors[None], wind_down)] = name

    def _spawn(self, study: str | None) -> None:
        name = f"ml4ray {study or 'budget'} {uuid.uuid4().hex[:8]}"
        arguments = (study, name, self._imports) if study else ()
        kind: Any = StudyActor if study else BudgetActor
        self._actors[study] = kind.options(name=name, resources=ON_HEAD).remote(*arguments)

    def _begin(self, study: str | None) -> None:
        actor = self._actors[study]
        if study is None:
            self._liveness_calls[actor.watch.remote()] = None
        else:
            arguments = self._factories[study], self._workload, self._limits, self._results[study]
            self._liveness_calls[actor.run.remote(*arguments, self._names.index(study))] = study

    def _collect(self, ref: ObjectRef, monitors: Iterable[Monitor]) -> None:
        study = self._polls.pop(ref)
        try:
            update: StudyUpdate = ray.get(ref)
        except exceptions.RayActorError, exceptions.OutOfMemoryError:
            return  # the actor died; `_replace` will restart it
        if update.results:
            self._results[study] += map(FitResult.without_model, update.results)
            self._restarts.clear()
        # A restarted actor reports all of its trials again.
        trials = [trial for trial in update.trials if (study, trial.number) not in self._reported]
        self._reported.update((study, trial.number) for trial in trials)
        for monitor in monitors:
            monitor.update(study, replace(update, trials=trials))
        if update.outcome:
            self._outcomes[study] = update.outcome

    def _replace(self, liveness_call: ObjectRef) -> None:
        study = self._liveness_calls.pop(liveness_call)
        try:
            ray.get(liveness_call)
        except exceptions.RayTaskError as error:
            raise error.cause from None
        except exceptions.RayError as error:
            self._restarts[study] += 1
            if self._restarts[study] > MAX_RESTARTS:
                name, reason = study or "the budget", str(error).strip().splitlines()[-1]
                raise RunError(f"The actor of {name} keeps dying: {reason}") from None
        # Also a finished study comes back, to return the cores that the budget counts as its own.
        self._polls = {ref: name for ref, name in self._polls.items() if name != study}
        ray.kill(self._actors[study])
        self._spawn(study)
        self._begin(study)
        self._outcomes.pop(study, None)

    def _check_patience(self, unit: str, waited: float, effect: str) -> None:
        if waited > self._limits.worker_wait:
            raise NoWorkers(
                f"No node has offered Ray a {unit} for {waited:.0f} s, so {effect}. Add workers "
                "or raise execution.worker_wait, then repeat the command to continue."
            )
