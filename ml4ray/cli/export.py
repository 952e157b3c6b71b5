"""The command that writes a run in another form."""

import os
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option
from typer.core import TyperCommand

from ml4ray.cli.options import RunFolder, app, say
from ml4ray.errors import InputError
from ml4ray.host.extras import require_extra

if TYPE_CHECKING:
    from ml4ray.serving.run import RecipeRun, Run


class _OptionalUri(TyperCommand):
    """Reads a bare `--mlflow` as `--mlflow=`, since Typer has no option with an optional value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spelt = [
            "--mlflow=" if word == "--mlflow" and following.startswith("-") else word
            for word, following in pairwise([*args, "--"])
        ]
        return super().parse_args(ctx, spelt)


@app.command(cls=_OptionalUri)
def export(
    run: RunFolder,
    notebook: Annotated[
        str | None, Option(metavar="FILE", help="Write an .ipynb file that repeats the search.")
    ] = None,
    onnx: Annotated[
        str | None, Option(metavar="FILE", help="Write the model as one .onnx file.")
    ] = None,
    mlflow: Annotated[
        str | None,
        Option(metavar="[URI]", help="Log the run and its model to URI, or MLFLOW_TRACKING_URI."),
    ] = None,
    data: Annotated[
        str | None,
        Option("--data", metavar="DATA", help="The notebook's table, if not the run's own."),
    ] = None,
) -> None:
    """Write a run as a notebook or an ONNX file, or log it to MLflow."""
    from ml4ray import load

    if sum(form is not None for form in (notebook, onnx, mlflow)) != 1:
        raise InputError("export takes exactly one of --notebook FILE, --onnx FILE and --mlflow.")
    if data is not None and notebook is None:
        raise InputError("Only --notebook takes --data.")
    loaded = load(run, lazy=True)
    if notebook is not None:
        say(_notebook(loaded, notebook, data))
    elif onnx is not None:
        say(_onnx(loaded, onnx))
    else:
        say(_mlflow(loaded, mlflow))


def _notebook(run: Run | RecipeRun, file: str, data: str | None) -> list[str]:
    from ml4ray.report.notebook import notebook_of
    from ml4ray.runs.store import Store

    _check_file("--notebook", file, ".ipynb", run, data)
    folder, slash, name = file.rpartition("/")
    Store(folder + slash or ".").write(name, notebook_of(run, data))
    return [f"Wrote {file}"]


def _onnx(run: Run | RecipeRun, file: str) -> list[str]:
    from ml4ray.exports.onnx_file import export_onnx

    _check_file("--onnx", file, ".onnx", run)
    return export_onnx(run, file)


def _mlflow(run: Run | RecipeRun, uri: str | None) -> list[str]:
    require_extra("mlflow", "mlflow", "--mlflow")
    # MLflow reads these as it is imported. Its own retries take minutes if there is no server.
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    from ml4ray.exports.mlflow_run import export_mlflow

    return export_mlflow(run, uri)


def _check_file(
    option: str, file: str, suffix: str, run: Run | RecipeRun, data: str | None = None
) -> None:
    from ml4ray.runs.overlap import refuse_file_over_inputs

    if not file.endswith(suffix):
        raise InputError(f"{option} must end in {suffix}; got {file!r}.")
    refuse_file_over_inputs(option, file, data, run.path, run.record)
