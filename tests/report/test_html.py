"""The report, opened in Chromium."""

import shutil

import numpy as np
import pandas as pd
import pytest
import toys
from playwright.sync_api import sync_playwright

from ml4ray import decide, fit_pipeline
from ml4ray.fits.outcomes import Candidate, StudyOutcome
from ml4ray.fits.records import FitKey, FitResult, Score
from ml4ray.report.returns import Step, best_so_far, doublings
from ml4ray.report.summary import family_state, gain_verdict, summary_lines

HOSTILE = '</script><img src=x onerror="document.title=1"><b>bold</b>'


@pytest.fixture(scope="module")
def open_report():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)

        def open_report(run, width=1280):
            viewport = {"width": width, "height": 800}
            page, trouble = browser.new_page(offline=True, viewport=viewport), []
            page.on("pageerror", trouble.append)
            page.on(
                "console", lambda message: message.type == "error" and trouble.append(message.text)
            )
            page.on(
                "request",
                lambda request: request.url.startswith("http") and trouble.append(request.url),
            )
            page.goto(f"file://{run.path}/report.html")
            assert (
                page.locator(".chart").count() == page.locator(".chart .plot-container").count() > 0
            )
            assert not trouble
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            return page

        yield open_report


def test_a_tuned_runs_report_draws_everything_offline(open_report, tuned):
    page = open_report(tuned)
    assert [title.split()[1] for title in page.locator("h2").all_inner_texts()[1:-1]] == [
        *("worst", "drives", "each", "tuning", "model", "studies", "by")
    ]
    # Decisions, importance, core-minutes; each study's history and importances; fits and budget.
    assert page.locator(".chart").count() >= 5 + 2 + 3 * 2 + 2
    best = max(family["best_value"] for family in tuned.search["families"])
    assert page.locator("#returns tr").last.inner_text().split()[1] == f"{-best:.5g}"
    text = page.inner_text("body")
    assert f"{tuned.held_out['value']:.5g}" in page.inner_text(".cards") and "95% interval" in text
    assert (
        page.locator("#gains tr").count() == 4 and page.locator("#search-lane .card").count() == 3
    )
    assert all(
        f"{-family['best_value']:.5g}" not in page.inner_text(".cards")
        for family in tuned.search["families"]
    )
    assert tuned.record["fingerprints"]["data"] in text and "donated" in text


@pytest.mark.parametrize(
    ("task", "preset", "lane"),
    [("multiclass", "untuned_single", "None"), ("regression", "tuned_single", "Refused")],
)
def test_names_from_the_data_stay_text(open_report, task, preset, lane):
    table = toys.table(task, rows=110).rename(columns={"a": HOSTILE, "b": "constructor"})
    table[f"c{HOSTILE}"] = np.where(table[HOSTILE] > 0, HOSTILE, "b")
    table[f"y{HOSTILE}"] = table.pop("y").replace("top", HOSTILE)
    page = open_report(fit_pipeline(table, f"y{HOSTILE}", toys.config(preset)))
    assert (
        page.inner_text("h1") == f"Predicting y{HOSTILE}"
        and page.inner_text("#search-lane .card") == lane
    )
    assert (
        not page.locator("img, b").count() and HOSTILE in page.locator(".ytick").all_text_contents()
    )
    assert page.locator(".ytick", has_text="constructor").count() == 1


def test_a_phone_shows_the_worst_segment_and_period_and_a_later_rule(open_report):
    table = toys.table(rows=1500).assign(day=pd.date_range("2026-01-01", periods=1500, freq="4h"))
    table["colour"] = table["colour"].replace("red", HOSTILE)
    table["y"] = np.where(table["a"] > 0, "fraud", "legit")
    noisy = (table["colour"] == HOSTILE) | (table["day"].dt.month == 7)
    table.loc[noisy, "y"] = np.random.default_rng(0).choice(["fraud", "legit"], noisy.sum())
    settings = "split.time_column=day", "engine.num_bag_folds=2", "engine.time_limit=600"
    run = fit_pipeline(table, "y", toys.config("untuned_single", *settings))
    page = open_report(decide(run, {"costs": {"false_positive": 1, "false_negative": 4}}), 360)
    assert page.inner_text(".verdict").startswith("The model beats the best constant")
    points = page.inner_text("#points")
    assert f"where colour is {HOSTILE}" in points and "worst period is 2026-07" in points
    assert "the run's rule" in page.locator(".legendtext").all_text_contents()
    assert page.locator(".errorbar").count() == 6 and not page.locator("img, b").count()


def test_a_run_that_is_out_of_time_has_importance_and_noise_gets_no_approval():
    table = toys.table().assign(y=toys.table(seed=1)["y"])
    run = fit_pipeline(table, "y", toys.config("untuned_single", "engine.time_limit=0.01"))
    assert run.record["feature_importance_margins"].keys() == {"a", "b", "c", "d", "colour"}
    assert b'"verdict failed">The model does not beat' in run.read("report.html")


def test_a_candidate_counts_once_its_last_fold_has_ended():
    def fit(minute, kept):
        score = Score("ok", 0, {"kept": kept})
        return FitResult("GBM", FitKey("confirm", 0, 0), {}, score, 60 * minute, 60, threads=2)

    fits = [fit(minute, kept) for minute, kept in enumerate("abcdefgh")][::-1]
    candidates = [Candidate({}, *each, {}) for each in [(-5, ["a"]), (-3, ["b", "d"]), (-4, ["e"])]]
    steps = best_so_far([StudyOutcome([], candidates=candidates)], fits)
    assert steps == [Step(2, -5), Step(8, -3), Step(16, -3)]
    assert [rate for _, rate in doublings(steps)] == [None, 0, 0.5, 0]


@pytest.mark.parametrize(
    ("trial", "gain", "verdict"),
    [
        (None, None, "no gain: the defaults ship"),
        (3, {"tuned": -0.9, "default": -1, "margin": 0.01}, "10.0% better"),
        (3, {"tuned": -0.9, "default": -1, "margin": 0.2}, "10.0% better, within noise"),
        (3, {"tuned": -1.1, "default": -1, "margin": 0.01}, "10.0% worse"),
    ],
)
def test_a_gain_of_nothing_is_said_plainly(trial, gain, verdict):
    family = {"best_trial": trial, "holdout_gain": gain, "stopped_by_budget": False}
    assert gain_verdict(family) == verdict


@pytest.mark.parametrize(("metric", "shown"), [("rmse", 2), ("r2", -2), ("neg_log_loss", -2)])
def test_a_recipes_summary_gives_a_metric_one_sign(metric, shown):
    record = {"kind": "recipe", "trials": 1, "best_params": {}, "nested": False, "seconds": 1}
    record |= {"eval_metric": metric, "evaluation_scores": [-1, -3], "metrics": {"train": {}}}
    assert summary_lines(record, "run")[1].endswith(f"{metric}: {shown}")


def test_a_spec_without_a_space_differs_from_one_without_a_usable_trial():
    assert family_state({"has_space": False}) != family_state(
        {"has_space": True, "best_value": None, "stopped_by_budget": False}
    )
