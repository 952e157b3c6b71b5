"""A search's figures as Ray metrics, which Prometheus scrapes with the prefix `ray_`."""

from collections import Counter

from ray.util.metrics import Gauge

from ml4ray.distributed.study_actor import StudyUpdate
from ml4ray.scheduling.allocator import donations

DESCRIPTIONS = {
    "trials": "Trials that have ended, by state",
    "best_score": "The best score so far; higher is better",
    "budget_used_core_seconds": "Core-seconds that a study's fits have used",
    "budget_donated_core_seconds": "Core-seconds that a study has left to the others",
    "busy_cores": "Cores that a study's fits are running on",
    "budget_used_gpu_seconds": "GPU-seconds that a study's fits have reserved",
    "busy_gpus": "GPUs that a study's running fits have reserved",
}


class Gauges:
    """Reports one run's figures, each tagged with the run and the spec."""

    def __init__(self, run: str) -> None:
        self._run = run
        self._gauges = {
            name: Gauge(f"ml4ray_{name}", text, ("run", "spec", *["state"] * (name == "trials")))
            for name, text in DESCRIPTIONS.items()
        }

    def update(
        self, spec: str, update: StudyUpdate, states: Counter[str], used: dict[str, float]
    ) -> None:
        for state, count in states.items():
            self._set("trials", spec, count, state=state)
        if update.progress.best is not None:
            self._set("best_score", spec, update.progress.best)
        self._set("busy_cores", spec, 0 if update.outcome else update.busy_cores)
        self._set("budget_used_core_seconds", spec, used[spec])
        for name, (donated, _) in donations(used).items():
            self._set("budget_donated_core_seconds", name, donated)

    def update_gpus(self, spec: str, update: StudyUpdate, seconds: float) -> None:
        self._set("busy_gpus", spec, 0 if update.outcome else update.busy_gpus)
        self._set("budget_used_gpu_seconds", spec, seconds)

    def _set(self, name: str, spec: str, value: float, **tags: str) -> None:
        self._gauges[name].set(value, {"run": self._run, "spec": spec, **tags})
