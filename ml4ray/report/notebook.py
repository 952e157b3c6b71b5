"""A Jupyter notebook that repeats a run's search."""

import json
from pprint import pformat
from typing import Any

from ml4ray.errors import InputError
from ml4ray.serving.run import RecipeRun, Run

_SEARCH = """\
import pandas as pd

from ml4ray import fit_pipeline


def show(event):
    if event.kind == "optuna_trial":
        trial = event.data
        print(f"{trial['spec']} trial {trial['number']}: {trial['state']}, score {trial['value']}")
    elif event.kind in ("note", "warning"):
        print(event.data["message"])


run = fit_pipeline(DATA, LABEL, CONFIG, test=TEST, validation=VALIDATION, on_event=show{given})"""
_RECIPE_METRICS = "pd.DataFrame(run.metrics)"
_ROSTER_METRICS = """\
# The shipped model has seen the training and validation rows, so their scores flatter it.
print("held out:", run.held_out)
tables = {"train": DATA, "validation": VALIDATION, "test": TEST}
pd.DataFrame({name: run.evaluate(table) for name, table in tables.items() if table})"""


def notebook_of(run: Run | RecipeRun, data: str | None = None) -> bytes:
    """Return the notebook's file, for `data` or else the run's own table."""
    data = data or run.record["source"]
    if data is None:
        raise InputError("This run was fitted on a table in memory. Name its file with --data.")
    test, validation = run.record.get("test_source"), run.record.get("validation_source")
    predefined = isinstance(run, Run) and run.record["split"]["policy"] == "predefined"
    if predefined and not (validation or run.settings["split"]["fold_column"]):
        raise InputError(
            "This run's validation table was in memory, so a notebook cannot repeat its search. "
            "Fit it with that table in a file."
        )
    for name, space in run.settings.get("hpo", {}).get("spaces", {}).items():
        if str(space.get("estimator")).startswith("<"):
            raise InputError(
                f"{name} was given as an object, so a notebook cannot repeat its search. "
                "Fit it with an import path."
            )
    values = {"DATA": data, "VALIDATION": validation, "TEST": test}
    values |= {"LABEL": run.label, "CONFIG": run.settings}
    given = ""
    # A refit has no search, and its config does not hold the parameters that it was given.
    if isinstance(run, Run) and run.config.hpo.provider == "none":
        values |= {"GIVEN": {"winners": run.winners, "members": run.record.get("members")}}
        given = ", **GIVEN"
    # As literals, the user's names and paths cannot become code.
    inputs = [f"{name} = {pformat(value, sort_dicts=False)}" for name, value in values.items()]
    metrics = _ROSTER_METRICS if isinstance(run, Run) else _RECIPE_METRICS
    code = "\n".join(inputs), _SEARCH.replace("{given}", given), "run.leaderboard.head(10)", metrics
    title = "# Repeat an ml4ray search\n\nThe same data and settings give the same trials."
    cells = [_cell("markdown", title), *(_cell("code", source) for source in code)]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    numbered = [cell | {"id": str(number)} for number, cell in enumerate(cells)]
    document = {"cells": numbered, "metadata": {"kernelspec": kernel}}
    return json.dumps(document | {"nbformat": 4, "nbformat_minor": 5}, indent=1).encode()


def _cell(kind: str, source: str) -> dict[str, Any]:
    outputs: dict[str, Any] = {"outputs": [], "execution_count": None} if kind == "code" else {}
    return {"cell_type": kind, "metadata": {}, "source": source, **outputs}
