from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from toys import drive, essence, plan, scored, toy_score

from ml4ray import RunError
from ml4ray.fits.records import FitResult, Score

PLAIN = {"accelerate": False, "patience_trials": None}


def outcome_of(roster, score=toy_score, seed=None):
    study = roster.build()
    drive(study, score, seed)
    return study.outcome()


@settings(max_examples=12)
@given(
    seed=st.integers(),
    folds=st.sampled_from([1, 5]),
    accelerate=st.booleans(),
    pruner=st.sampled_from(["wilcoxon", "median", "hyperband"]),
)
def test_the_order_of_results_changes_nothing(seed, folds, accelerate, pruner):
    roster = plan(
        folds=folds,
        bag=5 * (folds == 1),
        accelerate=accelerate,
        pruner=pruner,
        num_trials=20,
        patience_trials=8,
    )
    assert essence(outcome_of(roster, seed=seed)) == essence(outcome_of(roster))


@pytest.mark.parametrize("stop_after", [3, 14, 31, 40])
@pytest.mark.parametrize("options", [{"bag": 5, "finalists": 6}, {"folds": 3, "pruner": "median"}])
def test_a_resumed_study_equals_an_uninterrupted_one_and_repeats_no_fit(stop_after, options):
    roster = plan(patience_trials=None, **options)
    history = drive(roster.build(), seed=1, most=stop_after)
    resumed = roster.build(FitResult.from_dict(result.to_dict()) for result in history)
    rest = drive(resumed)
    assert essence(resumed.outcome()) == essence(outcome_of(roster))
    assert not {result.key for result in history} & {result.key for result in rest}


def test_more_trials_continue_the_same_study():
    history = drive(plan(num_trials=15, **PLAIN).build())
    longer = plan(num_trials=25, **PLAIN).build(history)
    assert len(drive(longer)) == 10
    assert essence(longer.outcome()) == essence(outcome_of(plan(num_trials=25, **PLAIN)))


def test_a_log_of_other_draws_is_refused():
    history = drive(plan().build(), most=3)
    with pytest.raises(RunError, match="draws other values"):
        plan().build([*history[:-1], replace(history[-1], draws={"max_depth": 3})])


def test_the_first_batch_is_open_at_once_and_then_the_width():
    study = plan(parallel_trials=3, **PLAIN).build()
    assert [fit.key.trial for fit in study.wanted() if fit.key.stage == "trial"] == list(range(10))
    drive(study, most=11)
    assert [fit.key.trial for fit in study.wanted()] == [10, 11, 12]
    drive(study)
    assert sum(trial.guided for trial in study.outcome().trials) == 20


def test_wilcoxon_saves_folds_but_never_on_temporal_ones():
    pruned = [t for t in outcome_of(plan(folds=5, **PLAIN)).trials if t.state == "pruned"]
    assert min(len(trial.fold_values) for trial in pruned) == 3
    temporal = outcome_of(plan(folds=5, temporal=True, **PLAIN))
    assert {trial.state for trial in temporal.trials} == {"complete"}


def by_number(fit):
    return scored(fit, float(fit.key.trial))


@pytest.mark.parametrize("seed", [None, 0, 1])
def test_the_median_rule_holds_even_the_first_trials_to_their_rivals(seed):
    roster = plan(folds=3, pruner="median", num_trials=10, **PLAIN)
    trials = outcome_of(roster, by_number, seed).trials
    assert [len(trial.fold_values) for trial in trials] == [1] * 8 + [3, 3]


def test_at_the_deadline_a_trial_that_waits_for_its_rivals_counts():
    study = plan(folds=3, pruner="median", **PLAIN).build()
    fits = [fit for fit in study.wanted() if fit.key[:2] == ("trial", 4)]
    assert [fit.speculative for fit in fits] == [False, True, True]
    for fit in fits:
        study.record(FitResult(fit.study, fit.key, fit.draws, by_number(fit)))
    assert not study.told
    study.close()
    assert study.outcome().winner.trial == 4


def test_a_pruned_trial_cannot_win_on_its_easy_first_folds():
    outcome = outcome_of(plan(folds=5, **PLAIN))
    assert max(outcome.trials, key=lambda trial: trial.value).state == "pruned"
    assert outcome.winner.value == max(t.value for t in outcome.trials if t.state == "complete")


def test_patience_passes_over_failed_trials():
    def score(fit):
        failed = fit.key.trial in (2, 3)
        return Score("failed", error="no") if failed else scored(fit, -fit.key.trial)

    outcome = outcome_of(plan(patience_trials=4, accelerate=False), score)
    assert (len(outcome.trials), outcome.stopped_early, outcome.stopped_by_budget) == (
        7,
        "patience",
        False,
    )


def test_trials_after_the_optimum_cannot_win():
    def score(fit):
        return scored(fit, {2: 1.0, 3: 5.0}.get(fit.key.trial, 0.5))

    outcome = outcome_of(plan(optimum=1, **PLAIN), score, seed=3)
    assert (len(outcome.trials), outcome.stopped_early, outcome.winner.trial) == (3, "optimum", 2)


def test_the_defaults_stay_unless_beaten():
    outcome = outcome_of(plan(), lambda fit: scored(fit, 1.0))
    assert (outcome.winner.trial, outcome.winner.params) == (None, {"seed": 0})


def test_if_all_trials_fail_the_defaults_are_no_winner():
    outcome = outcome_of(
        plan(), lambda fit: toy_score(fit) if fit.key.stage == "baseline" else Score("failed")
    )
    assert (outcome.winner.value, outcome.winner.params) == (None, {"seed": 0})


def test_a_screen_never_wins_and_the_winner_ships_what_was_fitted():
    fits = {}

    def score(fit):
        fits[fit.key] = fit
        values = {
            "trial": 9.0 + fit.key.trial,
            "portfolio": -1.5,
            "confirm": -1.0,
            "baseline": -2.0,
        }
        return replace(toy_score(fit), value=values[fit.key.stage])

    outcome = outcome_of(plan(rows=200_000), score)
    confirmed = fits["confirm", outcome.winner.trial, 0]
    assert confirmed.limits is None and fits["trial", 0, 0].limits.rows < 200_000
    assert outcome.winner.params == confirmed.params and outcome.winner.value < 0


def test_at_the_deadline_a_trial_behind_a_gap_may_win():
    study = plan(**PLAIN).build()
    fit = list(study.wanted())[5]
    study.record(FitResult(fit.study, fit.key, fit.draws, scored(fit, 1.0)))
    study.close()
    assert study.outcome().winner.trial == fit.key.trial and study.outcome().stopped_by_budget


def test_a_cut_fit_is_rerun_and_never_wins():
    study = plan(**PLAIN).build()
    cut, whole = list(study.wanted())[:2]
    study.record(FitResult(cut.study, cut.key, cut.draws, Score("cut", 9.0)))
    study.record(FitResult(whole.study, whole.key, whole.draws, scored(whole, 1.0)))
    assert study.wants(cut.key)
    study.close()
    assert study.outcome().winner.value == 1
