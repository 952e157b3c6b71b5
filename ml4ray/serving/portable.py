"""The files that a run predicts from, for a machine that does not see its folder."""

from collections.abc import Mapping

from ml4ray.runs.layout import INPUT_ROWS, RUN, UNSEEN
from ml4ray.runs.store import Store
from ml4ray.serving.finished import FinishedRun
from ml4ray.serving.run import load

# Predicting reads none of these, and some hold the training rows' labels.
_RECORDS = ("predictor/optuna/", "report.html", UNSEEN, INPUT_ROWS)


def model_files(run: FinishedRun) -> dict[str, bytes]:
    """Return the contents by name. `load` opens a folder that holds them."""
    names = [RUN, *run.record["files"]]
    if "predictor" in names:  # format 1 lists the folder, and not its files
        names = [*(name for name in names if name != "predictor"), *run.store.files("predictor")]
    return {name: run.read(name) for name in names if not name.startswith(_RECORDS)}


def write_files(files: Mapping[str, bytes], store: Store) -> None:
    for name, content in files.items():
        store.write(name, content)


def open_files(files: Mapping[str, bytes]) -> FinishedRun:
    """Open a run from `model_files`, in a folder that goes when the run does."""
    store = Store.temporary()
    write_files(files, store)
    return type(load(store.location, lazy=True))(store)
