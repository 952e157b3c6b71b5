"""The report, opened in Chromium."""

import shutil

import pytest
import toys
from playwright.sync_api import sync_playwright

from ml4ray import fit_pipeline
from ml4ray.report.summary import family_state, gain_verdict

HOSTILE = '</script><img src=x onerror="document.title=1"><b>bold</b>'


@pytest.fixture(scope="module")
def open_report():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)

        def open_report(run):
            page, trouble = browser.new_page(offline=True), []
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
            return page

        yield open_report


def test_a_tuned_runs_report_draws_everything_offline(open_report, tuned):
    page = open_report(tuned)
    # Calibration, confusion, features; each study's history and importances; timeline and budget.
    assert page.locator(".chart").count() >= 2 + 3 * 2 + 2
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
    table = toys.table(task, rows=110).rename(columns={"a": HOSTILE})
    table[f"y{HOSTILE}"] = table.pop("y").replace("top", HOSTILE)
    page = open_report(fit_pipeline(table, f"y{HOSTILE}", toys.config(preset)))
    assert (
        page.inner_text("h1") == f"Predicting y{HOSTILE}"
        and page.inner_text("#search-lane .card") == lane
    )
    assert (
        not page.locator("img, b").count() and HOSTILE in page.locator(".ytick").all_text_contents()
    )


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


def test_a_spec_without_a_space_differs_from_one_without_a_usable_trial():
    assert family_state({"has_space": False}) != family_state(
        {"has_space": True, "best_value": None, "stopped_by_budget": False}
    )
