"""The command that predicts."""

from typing import Annotated, Any

from typer import Option

from ml4ray.cli.options import Data, RunFolder, Settings, app, say
from ml4ray.cli.process import CANCEL
from ml4ray.errors import Cancelled, InputError


@app.command()
def predict(
    run: RunFolder,
    data: Data,
    out: Annotated[
        str,
        Option(
            metavar="FILE", help="A .csv, .tsv or .parquet file to write. With --address, a folder."
        ),
    ],
    proba: Annotated[bool, Option("--proba", help="Write a probability per class.")] = False,
    interval: Annotated[
        float | None, Option(metavar="SHARE", help="Write an interval of this coverage, as 0.9.")
    ] = None,
    explain: Annotated[
        bool, Option("--explain", help="Write each column's contribution to the prediction.")
    ] = False,
    keep: Annotated[
        list[str] | None, Option(metavar="COL", help="Copy this column through. Repeatable.")
    ] = None,
    address: Annotated[
        str | None, Option(metavar="ADDR", help="Predict on this Ray cluster. In a job: auto.")
    ] = None,
    settings: Settings = None,
) -> None:
    """Write one prediction per row, in order. --set takes the data.* keys."""
    from ml4ray import Ml4Config, load
    from ml4ray.config.presets import with_settings
    from ml4ray.runs.overlap import is_within, refuse_file_over_inputs
    from ml4ray.serving.predictions import write_predictions

    if explain and (proba or interval is not None):
        raise InputError("--explain goes with neither --proba nor --interval. Ask for each alone.")
    loaded = load(run, lazy=True)
    refuse_file_over_inputs("--out", out, data, run, loaded.record)
    trained = {"data": {"missing_values": loaded.settings["data"]["missing_values"]}}
    values = with_settings(trained, settings or [])
    if others := sorted(values.keys() - {"data"}):
        raise InputError(f"predict takes only data.* settings; got {others[0]!r}.")
    options = Ml4Config.from_dict(values).data
    form: dict[str, Any] = {"proba": proba, "interval": interval, "explain": explain}
    if address:
        from ml4ray.distributed.predicting import Scoring, predict_on_cluster

        if is_within(data, out):
            raise InputError(f"--out would overwrite the input, {data}. Choose another folder.")
        scoring = Scoring(form, keep or [], options)
        rows = predict_on_cluster(
            loaded, data, out, scoring, address, check=_check, tell=lambda note: say([note])
        )
    else:
        rows = write_predictions(loaded.stream(data, keep=keep or [], options=options, **form), out)
    say([f"Wrote {rows:,} {'explanations' if explain else 'predictions'} to {out}"])


def _check() -> None:
    if CANCEL.is_set():
        raise Cancelled
