"""Loading a run's model only if the installed libraries make it predict as it did when saved."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ml4ray.errors import InputError, RunError, described
from ml4ray.host.quiet import quiet
from ml4ray.host.versions import by_library, recorded_versions, versions_of
from ml4ray.runs.probe import agrees

_NOT_IN_A_MODEL = ("ray", "optuna")


@dataclass(frozen=True)
class Compatibility:
    """The versions that saved the run at `path`, to compare with those installed."""

    path: str
    versions: Mapping[str, str]

    def changed(self) -> dict[str, tuple[str, str]]:
        """Return the saved and the installed version of each package in which they differ."""
        usual = recorded_versions()
        installed = by_library(versions_of(self.versions.keys() - usual.keys()) | usual)
        return {
            name: (saved, installed.get(name, "none"))
            for name, saved in by_library(self.versions).items()
            if saved != installed.get(name) and name not in _NOT_IN_A_MODEL
        }

    def misreads_xgboost(self) -> bool:
        """Return whether the installed XGBoost is of another major version, or an older minor one.

        An older one skips what it does not know, in silence: 3.0 the intercept that 3.1 saves,
        and 3.2 the weights of the DART trees that 3.4 saves.
        """
        versions = self.changed().get("xgboost")
        if versions is None or "none" in versions:
            return False
        saved, installed = ([int(part) for part in each.split(".")[:2]] for each in versions)
        return saved > installed or saved[0] != installed[0]

    def checked[Model](
        self,
        load: Callable[[], Model],
        output: Callable[[Model, pd.DataFrame], np.ndarray],
        probe: bytes | None,
    ) -> Model:
        """Load a model and return it, if its `output` on the probe's rows is the stored one."""
        try:
            with quiet():
                model = load()
                same = probe is None or agrees(probe, partial(output, model))
        except InputError, RunError, OSError, MemoryError:
            raise
        except Exception as error:  # a pickle of another version may raise anything
            raise self.refusal(f"cannot be loaded here ({described(error, 200)})") from error
        if not same:
            raise self.refusal("does not give the predictions that it gave when it was saved")
        return model

    def refusal(self, problem: str) -> InputError:
        """Build the error for a model with this problem, naming the packages that differ."""
        changes = [f"{name} {then} (here {now})" for name, (then, now) in self.changed().items()]
        cause = (
            f"It was saved with {', '.join(changes)}. Install those versions, or fit it again."
            if changes
            else "The versions in its run.json are installed, so its files or the packages' "
            "may have been changed. Fit it again."
        )
        return InputError(f"The model in {self.path} {problem}. {cause}")


def has_lost_its_metric(record: Mapping[str, Any]) -> bool:
    """Return whether a run's metric is a user's, as bytecode that may crash a different Python."""
    saved = record["versions"].get("python", "unknown").split(".")[:2]
    return bool(record.get("custom_metric")) and saved != [*map(str, sys.version_info[:2])]
