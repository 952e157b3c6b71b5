"""The commands that look at a run, stop it, or list the presets."""

import json
from typing import Annotated

from typer import Option

from ml4ray.cli.options import (
    RunFolder,
    app,
    say,
)
from ml4ray.report.text import table


@app.command()
def show(
    run: RunFolder, as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False
) -> None:
    """Summarise a run, finished or live."""
    from ml4ray.report.status import run_status, status_lines
    from ml4ray.runs.store import Store

    store = Store(run)
    status = run_status(store)
    say([json.dumps(status, indent=2)] if as_json else status_lines(status, store.location))


@app.command()
def stop(run: RunFolder) -> None:
    """End a live run's search early. The run then fits and ships the best so far."""
    from ml4ray.runs.folder import request_stop
    from ml4ray.runs.store import Store

    request_stop(Store(run))
    say(["The search will confirm its best trials and end. The final fit follows."])


@app.command()
def presets() -> None:
    """List the presets."""
    from ml4ray.config.presets import summaries

    say(table(summaries().items()))
