"""The command that predicts."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from ml4ray.cli.options import Data, RunFolder, Settings, app, say
from ml4ray.errors import InputError

if TYPE_CHECKING:
    pass


@app.command()
def predict(
    run: RunFolder,
    data: Data,
    out: Annotated[str, Option(metavar="FILE", help="A .csv, .tsv or .parquet file to write.")],
    proba: Annotated[bool, Option("--proba", help="Write a probability per class.")] = False,
    interval: Annotated[
        float | None, Option(metavar="SHARE", help="Write an interval of this coverage, as 0.9.")
    ] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COL", help="Copy this column through. Repeatable.")
    ] = None,
    settings: Settings = None,
) -> None:
    """Write one prediction per row, in order. --set takes the data.* keys."""
    from ml4ray import Ml4Config, load
    from ml4ray.config.presets import with_settings
    from ml4ray.runs.overlap import refuse_file_over_inputs
    from ml4ray.serving.predictions import write_predictions

    loaded = load(run, lazy=True)
    refuse_file_over_inputs("--out", out, data, run, loaded.record)
    trained = {"data": {"missing_values": loaded.settings["data"]["missing_values"]}}
    values = with_settings(trained, settings or [])
    if others := sorted(values.keys() - {"data"}):
        raise InputError(f"predict takes only data.* settings; got {others[0]!r}.")
    options = Ml4Config.from_dict(values).data
    batches = loaded.stream(data, proba=proba, interval=interval, keep=keep or [], options=options)
    rows = write_predictions(batches, out)
    say([f"Wrote {rows:,} predictions to {out}"])
