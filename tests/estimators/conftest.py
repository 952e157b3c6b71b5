import pytest
import ray

from ml4ray.estimators import execution


@pytest.fixture(scope="module", autouse=True)
def no_idle_actors_afterwards():
    yield
    while execution._spares:
        for actor in execution._spares.popitem()[1].values():
            ray.kill(actor)
