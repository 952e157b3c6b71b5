"""The application, and the options that its commands share."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from ml4ray.report.text import printable

if TYPE_CHECKING:
    pass

app = typer.Typer(
    help="Tune tabular models on Ray and get an AutoGluon predictor.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Data = Annotated[
    str, Argument(metavar="DATA", help="CSV, TSV, JSON Lines, Parquet or Feather: a path or a URI.")
]
RunFolder = Annotated[str, Argument(metavar="RUN", help="A run folder: a path or a URI.")]
Label = Annotated[str | None, Option(metavar="COL", help="The column to predict.")]
Out = Annotated[str, Option(metavar="RUN", help="The run folder to write or continue.")]
Preset = Annotated[
    str | None, Option(metavar="NAME", help="See `ml4ray presets`. Default: tuned_ensemble.")
]
ConfigFile = Annotated[
    Path | None, Option("--config", metavar="FILE", help="A YAML file of settings.")
]
TimeLimit = Annotated[float | None, Option(metavar="S", help="Seconds for the whole run.")]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="One setting, as YAML. Repeatable.")
]
Test = Annotated[
    str | None, Option(metavar="DATA", help="Labelled rows that score the shipped model.")
]
Validation = Annotated[
    str | None, Option(metavar="DATA", help="Labelled rows to validate on, in place of folds.")
]
Address = Annotated[
    str | None,
    Option(metavar="ADDR", help="A Ray cluster. Default: the job's, or an embedded one."),
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the run that is in the folder.")]


def say(lines: Iterable[str]) -> None:
    print(printable("\n".join(lines)), flush=True)
