"""Model classes that misbehave in trials, for specs to name."""

import time

import ray
from threadpoolctl import threadpool_info

from ml4ray.models.lightgbm import LightGBM


class HangsInTrials(LightGBM):
    def _fit(self, **kwargs):
        if self.trial and "max_depth" in self.params:
            time.sleep(3600)
        super()._fit(**kwargs)


class FailsInTrials(LightGBM):
    def _fit(self, **kwargs):
        if self.trial and "max_depth" in self.params:
            raise ValueError("no good")
        super()._fit(**kwargs)


class ChecksThreads(LightGBM):
    def _fit(self, **kwargs):
        if self.trial:
            reserved = ray.get_runtime_context().get_assigned_resources()["CPU"]
            pools = {pool["num_threads"] for pool in threadpool_info()}
            assert pools == {reserved} == {kwargs["num_cpus"]}, (pools, reserved)
        super()._fit(**kwargs)


class Spy(LightGBM):
    """Notes the rows on both sides of every fit in this process."""

    fits = []

    def _fit(self, **kwargs):
        val = kwargs.get("X_val")
        Spy.fits.append((set(kwargs["X"].index), set() if val is None else set(val.index)))
        super()._fit(**kwargs)


class Hurried(LightGBM):
    """Under any time limit, its candidates run out of time at once."""

    def start_stopper(self, rows, time_limit, min_delta=0):
        hurried = time_limit is not None and self.trial and not self.trial.screen
        return super().start_stopper(rows, 0 if hurried else time_limit, min_delta)
