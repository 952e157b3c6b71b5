"""A roster's fingerprint covers what changes the search's results, and nothing else."""

import json
from dataclasses import replace

import pytest
import toys

from ml4ray import InputError
from ml4ray.automl.fingerprint import fingerprint_of
from ml4ray.automl.problem import Problem
from ml4ray.config.schema import Hpo
from ml4ray.config.specs import Parameter, Spec
from ml4ray.host import versions
from ml4ray.runs import fingerprint as run_fingerprint
from ml4ray.runs import folder
from ml4ray.runs.store import Store


def problem_of(*settings, task="binary"):
    return Problem.of(toys.table(task), "y", toys.config("tuned_single", *settings))


def differences(earlier, later):
    return fingerprint_of(later).differences(
        json.loads(json.dumps(fingerprint_of(earlier).to_dict()))
    )


def with_spec(problem, **fields):
    return replace(problem, specs=[problem.specs[0].model_copy(update=fields)])


def with_hpo(problem, kind, **values):
    hpo = kind(**problem.config.hpo.model_dump(exclude_defaults=True), **values)
    return replace(problem, config=problem.config.model_copy(update={"hpo": hpo}))


def test_wording_modules_and_resources_do_not_matter():
    first = problem_of()
    spec = first.specs[0]
    reworded = {n: p.model_copy(update={"why": "So."}) for n, p in spec.parameters.items()}
    moved = "elsewhere:" + spec.model.partition(":")[2]
    later = problem_of("execution.max_cpus=1", "hpo.fit_timeout=5", "engine.num_bag_folds=3")
    later = with_spec(later, summary="New.", title="Other", parameters=reworded, model=moved)
    assert differences(first, later) == []


@pytest.mark.parametrize(
    "change",
    [
        "parameters.max_bin.value=9",
        "parameters.learning_rate=null",
        "parameters.extra_trees.choices=[true, false]",
        "fixed.max_delta_step.value=1",
        "trial_multiplier=0.5",
        "screening.ship_rounds=7",
        "screening=null",
        "warm_starts=[]",
    ],
)
def test_a_changed_space_is_named_once(change):
    changed = problem_of(f"hpo.spaces.GBM.{change}")
    for pair in ((problem_of(), changed), (changed, problem_of())):
        assert differences(*pair) == ["the space of GBM:gbdt changed"]


def test_another_model_class_is_other_code_and_another_space():
    pair = problem_of(), problem_of("hpo.spaces.GBM.model=toy_models:FailsInTrials")
    assert differences(*pair) == [f"the {what} of GBM:gbdt changed" for what in ("code", "space")]


@pytest.mark.parametrize(
    ("task", "metric", "key", "matters"),
    [
        ("binary", "f1", "engine.tune_threshold", True),
        ("binary", "log_loss", "engine.tune_threshold", False),
        ("regression", "rmse", "engine.standardise_label", True),
        ("binary", "f1", "engine.standardise_label", False),
    ],
)
def test_a_final_fit_setting_matters_only_where_trials_follow_it(task, metric, key, matters):
    on, off = (
        problem_of(f"eval_metric={metric}", f"{key}={value}", task=task) for value in (True, False)
    )
    assert [key in text for text in differences(on, off)] == [True] * matters


def test_the_order_of_the_parameters_matters():
    first = problem_of()
    turned = with_spec(first, parameters=dict(reversed(first.specs[0].parameters.items())))
    assert differences(first, turned) == ["the space of GBM:gbdt changed"]


def test_a_new_config_key_matters_only_away_from_its_default():
    class Later(Hpo):
        restarts: int = 0

    first = problem_of()
    later = with_hpo(first, Later)
    assert differences(first, later) == differences(later, first) == []
    assert differences(first, with_hpo(first, Later, restarts=2)) == [
        "hpo.restarts was None and is now 2"
    ]


def test_a_new_spec_field_matters_only_away_from_its_default():
    class LaterParameter(Parameter):
        step: int = 1

    class LaterSpec(Spec):
        cost: float = 1
        fixed: dict[str, LaterParameter] = {}
        parameters: dict[str, LaterParameter] = {}

    first = problem_of()
    values = first.specs[0].model_dump(exclude_unset=True)

    def later(**changes):
        return replace(first, specs=[LaterSpec(**values | changes)])

    stepped = {name: entry | {"step": 2} for name, entry in values["parameters"].items()}
    assert differences(first, later()) == []
    for changed in (later(cost=2), later(parameters=stepped)):
        assert differences(first, changed) == ["the space of GBM:gbdt changed"]


def test_a_changed_default_matters():
    class LaterHpo(Hpo):
        startup_trials: int = 5

    class LaterSpec(Spec):
        trial_multiplier: float = 2

    first = problem_of()
    assert differences(first, with_hpo(first, LaterHpo)) == [
        "hpo.startup_trials was 10 and is now 5"
    ]
    spec = LaterSpec(**first.specs[0].model_dump(exclude_unset=True))
    assert differences(first, replace(first, specs=[spec])) == ["the space of GBM:gbdt changed"]


@pytest.mark.parametrize(
    ("package", "version", "refused"),
    [
        ("lightgbm", "9.1.0", True),
        ("optuna", "9.1.0", True),
        ("scikit-learn", "9.1.0", True),
        ("lightgbm", versions.scoring_versions(["lightgbm"])["lightgbm"] + ".99", False),
        ("catboost", "9.1.0", False),
        ("ml4ray", "9.1.0", False),
    ],
)
def test_only_a_library_that_scores_this_search_matters(package, version, refused, monkeypatch):
    asked = fingerprint_of(problem_of())
    earlier = asked.to_dict()
    monkeypatch.setitem(versions.package_versions(), package, version)
    assert [text.split(" was ")[0] for text in asked.differences(earlier)] == [package] * refused


def test_a_search_of_other_logic_is_refused_until_overwritten(tmp_path, monkeypatch):
    store, asked = Store(tmp_path), fingerprint_of(problem_of())
    with monkeypatch.context() as patch:
        patch.setattr(run_fingerprint, "SEARCH_VERSION", run_fingerprint.SEARCH_VERSION - 1)
        with folder.lock(store, asked, overwrite=False) as first:
            first.log.append({"kind": "note"})
    with (
        pytest.raises(InputError, match=r"older release.*Finish it with that release.*--overwrite"),
        folder.lock(store, asked, overwrite=False),
    ):
        pass
    with folder.lock(store, asked, overwrite=True) as second:
        assert second.id != first.id and second.history == []
