import pytest
import toys

from ml4ray import InputError, Ml4Config
from ml4ray.config import presets
from ml4ray.config.rules import check_settings, check_task
from ml4ray.config.specs import load_spec, roster


def test_a_bare_config_searches_nothing_and_has_no_limit():
    config = Ml4Config()
    assert (config.hpo.provider, config.engine.time_limit) == ("none", None)


@pytest.mark.parametrize(
    ("name", "trials", "folds", "tier", "limit", "specs"),
    [
        ("tuned_single", 60, 1, "full", 3600, 3),
        ("tuned_ensemble", 60, 1, "full", 7200, 3),
        ("reliable_tuned_ensemble", 20, 5, "full", 7200, 3),
        ("tuned_variants", 60, 1, "full", 10800, 6),
        ("regulated_monotonic", 60, 1, "full", 3600, 1),
        ("real_time", 60, 1, "capacity_capped", 3600, 2),
        ("large_dataset", 15, 1, "full", 3600, 3),
    ],
)
def test_tuned_presets(name, trials, folds, tier, limit, specs):
    config = Ml4Config.preset(name)
    hpo = config.hpo
    assert (hpo.provider, hpo.num_trials, hpo.cv_folds) == ("ml4_optuna", trials, folds)
    assert (hpo.space_tier, config.engine.time_limit, len(roster(config))) == (tier, limit, specs)
    assert all(spec.trials(trials) >= 2 * hpo.startup_trials for spec in roster(config))


def test_settings_override_the_file_and_the_file_its_preset(tmp_path):
    file = tmp_path / "job.yaml"
    file.write_text("\ufeffpreset: large_dataset\r\nhpo: {cv_folds: 3, num_trials: 9}\r\n")
    config = Ml4Config.from_dict(presets.resolve(None, file, ["hpo.num_trials=7"]))
    assert (config.hpo.num_trials, config.hpo.cv_folds, config.engine.num_bag_folds) == (7, 3, 0)


def test_assignments_are_checked():
    config = Ml4Config()
    with pytest.raises(InputError, match="Did you mean 'num_trials'"):
        config.hpo.num_trails = 3
    with pytest.raises(InputError, match=r"num_trials.*got 0"):
        config.hpo.num_trials = 0
    assert Ml4Config().hpo.num_trials == config.hpo.num_trials == 60


@pytest.mark.parametrize(
    ("spec", "configured", "expected"),
    [
        ("ebm", 60, 20),
        ("rulefit", 60, 30),
        ("GBM:dart", 60, 30),
        ("XGB:dart", 12, 10),
        ("ebm", 6, 6),
    ],
)
def test_trial_multipliers_and_their_floor(spec, configured, expected):
    assert load_spec(spec).trials(configured) == expected


@pytest.mark.parametrize(
    ("settings", "task", "message"),
    [
        (["engine.sample_weight=balance_weight"], "binary", "Clear engine.sample_weight"),
        (
            ["execution.device=cuda", "roster.models=[CAT]", "roster.monotone_constraints.a=1"],
            "binary",
            "CAT:symmetric, as it has no monotone constraints on a GPU",
        ),
        (["execution.device=cuda"], "binary", "CPUs only"),
        (["roster.models=[scorecard]"], "regression", "only binary"),
        (["roster.models=[rulefit]"], "multiclass", "cannot fit a multiclass"),
        (["roster.models=[rulefit]", "engine.sample_weight=w"], "binary", "no row weights"),
        (["roster.models=[RF]", "roster.monotone_constraints.a=1"], "binary", "cannot honour"),
        (["roster.monotone_constraints.a=1"], "multiclass", "no meaning"),
        (
            [
                "roster.monotone_constraints.a=1",
                "hpo.spaces.GBM.fixed.monotone_constraints.value=[1]",
            ],
            "binary",
            "in one place",
        ),
        (["hpo.spaces.GBM.requires=no_such_package"], "binary", "pip install no_such_package"),
        (["hpo.spaces.GBM.parameters.max_depth.range=[9, 2]"], "binary", "must rise"),
    ],
)
def test_refused_combinations(settings, task, message):
    config = toys.config("tuned_single", *settings)
    with pytest.raises(InputError, match=message):
        check_settings(config, roster(config))
        check_task(config, roster(config), task)
