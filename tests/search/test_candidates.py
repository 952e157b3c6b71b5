"""Which parameters a study fits on the bag's folds, and when. The scores are made up."""

from collections import Counter
from dataclasses import replace

import pytest
from toys import drive, plan, scored, toy_score

from ml4ray.fits.records import Score
from ml4ray.search import spec_study
from ml4ray.search.candidates import GivenPlan
from ml4ray.search.roster import WAVE


def fits_of(study, score=toy_score, **options):
    fits = []
    drive(study, lambda fit: fits.append(fit) or score(fit), **options)
    return fits


def folds_by_trial(fits, stage):
    return Counter(fit.key.trial for fit in fits if fit.key.stage == stage)


def test_the_portfolio_is_bagged_whole_before_any_trial():
    study = plan(bag=5).build()
    first = fits_of(study, most=10)
    assert [fit.key for fit in first] == [("portfolio", n, k) for n in (0, 1) for k in range(1, 6)]
    assert next(study.wanted()).key.stage == "trial"
    study.close()
    outcome = study.outcome()
    assert [len(candidate.kept) for candidate in outcome.candidates] == [5, 5]
    assert outcome.stopped_by_budget and outcome.winner.params in [fit.params for fit in first]


def test_a_bag_that_lacks_a_fold_is_no_candidate():
    study = plan(bag=5).build()
    drive(study, most=9)
    study.close()
    assert len(study.outcome().candidates) == 1


def test_only_full_fits_on_the_bags_folds_return_their_models():
    fits = fits_of(plan(bag=5).build())
    assert {(fit.key.stage == "trial", bool(fit.keep)) for fit in fits} == {(1, 0), (0, 1)}


def test_finalists_that_are_behind_are_pruned_and_no_further_wave_follows():
    def score(fit):
        return scored(fit, {"trial": fit.key.trial, "portfolio": 1}.get(fit.key.stage, 0))

    study = plan(bag=8, finalists=12).build()
    finalists = folds_by_trial(fits_of(study, score), "confirm")
    assert len(finalists) == WAVE and max(finalists.values()) < 8
    assert len(study.outcome().candidates) == 2 and not study.outcome().stopped_by_budget


def test_finalists_go_on_while_they_help():
    def score(fit):
        slow = fit.key.stage == "confirm"
        return scored(fit, -fit.key.trial if fit.key.stage == "trial" else fit.key.trial + 2 * slow)

    study = plan(bag=5, finalists=12, patience_trials=None).build()
    assert list(folds_by_trial(fits_of(study, score), "confirm").values()) == [5] * 12


@pytest.mark.parametrize(("value", "folds"), [(-1, 1), (1, 5)])
def test_the_defaults_get_further_folds_only_while_they_lead(value, folds):
    study = plan(bag=5).build()
    fits = fits_of(study, lambda fit: scored(fit, value * (fit.key.stage == "baseline")))
    outcome = study.outcome()
    assert folds_by_trial(fits, "baseline") == {0: folds}
    assert outcome.baseline.value == value and (outcome.winner.trial is None) == (value > 0)


@pytest.mark.parametrize("hurry", [False, True])
def test_once_the_clock_ends_the_trials_candidates_go_on_unless_in_a_hurry(hurry):
    study = plan(bag=5, pruner="none").build()
    drive(study, most=14)
    study.wind_down(hurry=hurry)
    later = fits_of(study)
    assert "trial" not in {fit.key.stage for fit in later} and study.outcome().stopped_by_budget
    assert len(study.outcome().candidates) == (3 if hurry else 10)


@pytest.mark.parametrize("options", [{"accelerate": False}, {"spec": "RF"}])
def test_no_full_fit_is_made_twice(options):
    study = plan(folds=3, **options).build()
    made = Counter(repr((fit.params, fit.key.fold)) for fit in fits_of(study))
    assert max(made.values()) == 1 and study.outcome().candidates


def test_past_the_bound_on_kept_trials_the_winner_is_fitted_again(monkeypatch):
    def score(fit):
        return scored(fit, fit.key.trial)

    monkeypatch.setattr(spec_study, "MAX_KEPT_BYTES", 5000)
    study = plan(accelerate=False).build()
    fits = fits_of(study, score)
    assert sum(bool(fit.keep) for fit in fits if fit.key.stage == "trial") == 5
    assert fits[-1].key == ("confirm", 29, 0) and len(study.outcome().candidates) == 1


def test_given_parameters_are_bagged_and_a_refit_gets_their_mean_rounds():
    def score(fit):
        failed = fit.key.trial == 8
        return Score("failed") if failed else scored(fit, 0, rounds=10 * fit.key.fold)

    study = GivenPlan(plan(bag=3).fits, "given", {7: {"depth": 2}, 8: {"depth": -1}}).build()
    drive(study, score)
    (candidate,) = study.outcome().candidates
    assert (candidate.params, candidate.trained) == ({"depth": 2}, {"rounds": 20})


def test_the_defaults_first_fold_shares_its_time_with_no_other():
    fits = [fit for fit in plan(bag=3).build().wanted() if fit.key.stage != "trial"]
    lone = [(fit.key.stage, fit.key.fold) for fit in fits if fit.siblings == 1]
    assert lone == [("baseline", 3)] and {fit.siblings for fit in fits} == {1, 3}


def test_a_fit_that_the_clock_shortened_still_ships_and_says_so():
    study = plan(bag=3, num_trials=2).build()
    drive(study, lambda fit: replace(toy_score(fit), status="short" if fit.keep else "ok"))
    assert study.outcome().candidates and study.outcome().stopped_by_budget
