"""The command that writes a run in another form."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from ml4ray.cli.options import RunFolder, app, say
from ml4ray.errors import InputError

if TYPE_CHECKING:
    pass


@app.command()
def export(
    run: RunFolder,
    notebook: Annotated[str, Option(metavar="FILE", help="The .ipynb file to write.")],
    data: Annotated[
        str | None, Option("--data", metavar="DATA", help="Use this table, not the run's own.")
    ] = None,
) -> None:
    """Write a notebook that repeats a run's search."""
    from ml4ray import load
    from ml4ray.report.notebook import notebook_of
    from ml4ray.runs.overlap import refuse_file_over_inputs
    from ml4ray.runs.store import Store

    if not notebook.endswith(".ipynb"):
        raise InputError(f"--notebook must end in .ipynb; got {notebook!r}.")
    loaded = load(run, lazy=True)
    refuse_file_over_inputs("--notebook", notebook, data, run, loaded.record)
    folder, slash, name = notebook.rpartition("/")
    Store(folder + slash or ".").write(name, notebook_of(loaded, data))
    say([f"Wrote {notebook}"])
