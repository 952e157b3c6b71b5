"""Which winners of a sample train on all rows, and with what."""

import math

import pytest
import toys

from ml4ray.automl.winners import MOST_RATE, Contender, afford
from ml4ray.config.specs import roster
from ml4ray.fits.outcomes import Candidate
from ml4ray.large.sizes import FitSize
from ml4ray.search.space import DataFacts, Space

PARAMS = {"learning_rate": 0.1, "max_depth": 5}


def chosen(values, seconds=math.inf, cores=2, settings=()):
    """Each took 10 core-seconds and 200 rounds on the sample. The table has 27 times its rows."""
    specs = roster(toys.config("large_dataset", "roster.models=[GBM, XGB, CAT]", *settings))
    contenders = []
    for spec, value, rounds in zip(
        specs, values, ("num_boost_round", "n_estimators", "iterations"), strict=True
    ):
        best = Candidate(PARAMS, value, ["kept"], {rounds: 200})
        contenders.append(
            Contender(Space(spec, DataFacts("binary", 1000, 9)), [PARAMS], True, best, 10)
        )
    sizes = {spec.name: FitSize(True, 27_000, 1, 0) for spec in specs}
    return afford(contenders, sizes, 1000, seconds, min(cores, 8), cores)


def test_with_no_limit_every_winner_trains_whatever_the_cluster():
    few, many = (chosen([-1, -1.5, -1], cores=cores) for cores in (1, 500))
    assert few == many and len(few) == 3
    (params,) = few["GBM:gbdt"]
    assert params["target_means"] and params["max_depth"] == 5 and params["learning_rate"] == 0.06


@pytest.mark.parametrize(
    ("values", "first"), [([-1.05, -1, -1], "GBM:gbdt"), ([-1.3, -1.2, -1], "CAT:symmetric")]
)
def test_a_short_limit_goes_to_one_winner_at_a_higher_rate(values, first):
    hurried, calm = chosen(values, seconds=200), chosen(values)
    assert list(hurried) == [first]
    assert calm[first][0]["learning_rate"] < hurried[first][0]["learning_rate"] < MOST_RATE


def test_more_cores_afford_more_winners():
    counts = [len(chosen([-1, -1, -1], seconds=400, cores=cores)) for cores in (2, 8, 64)]
    assert counts == [1, 2, 3]


@pytest.mark.parametrize("name", ["learning_rate.value=0.1", "num_boost_round.value=200"])
def test_what_the_user_fixed_stays(name):
    fixed = [f"hpo.spaces.GBM.fixed.{each}" for each in (name, "target_means.value=false")]
    assert chosen([-1, -2, -2], seconds=50, settings=fixed) == {"GBM:gbdt": [PARAMS]}
