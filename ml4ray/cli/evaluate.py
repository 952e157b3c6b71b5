"""The command that scores a run on new labelled rows."""

import json
from typing import Annotated

from typer import Exit, Option

from ml4ray.cli.options import Data, RunFolder, Settings, app, say
from ml4ray.errors import InputError

FAILED_GATE = 3  # 1 and 2 say that no comparison was made


@app.command()
def evaluate(
    run: RunFolder,
    data: Data,
    by: Annotated[
        list[str] | None, Option(metavar="COL", help="Score this column's segments. Repeatable.")
    ] = None,
    period: Annotated[
        str | None,
        Option(metavar="UNIT", help="Of dates in --by: hour, day, week, month, quarter or year."),
    ] = None,
    against: Annotated[
        str | None,
        Option(metavar="RUN2", help="Compare with this run. Exit with 3 if RUN is surely worse."),
    ] = None,
    min_gain: Annotated[
        float | None,
        Option(metavar="GAIN", help="Exit with 3 unless RUN surely gains more than this on RUN2."),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    settings: Settings = None,
) -> None:
    """Score a run on new labelled rows, and check them for drift. --set takes the data.* keys."""
    from ml4ray import Ml4Config, load
    from ml4ray.config.presets import with_settings
    from ml4ray.report.evaluation import evaluation_lines
    from ml4ray.serving import evaluation

    loaded = load(run, lazy=True)
    values = with_settings({"data": loaded.settings["data"]}, settings or [])
    if others := sorted(values.keys() - {"data"}):
        raise InputError(f"evaluate takes only data.* settings; got {others[0]!r}.")
    options = Ml4Config.from_dict(values).data
    result = evaluation.evaluate(
        loaded,
        data,
        by=by or [],
        period=period,
        against=against,
        min_gain=min_gain,
        options=options,
    )
    say([json.dumps(result, indent=2)] if as_json else evaluation_lines(result))
    if result["against"] and not result["against"]["passed"]:
        raise Exit(FAILED_GATE)
