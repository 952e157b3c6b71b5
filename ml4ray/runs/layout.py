"""Where things are in a run folder, and which of its files ml4ray wrote."""

import csv
import re
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Any

from ml4ray.errors import InputError, listed
from ml4ray.runs.log import SEGMENT
from ml4ray.runs.store import PARTIAL, Store

FORMAT = 2
RUN = "run.json"  # written last: with it, the folder holds a whole model
FINGERPRINT = "question.json"
PROBE = "probe.parquet"
UNSEEN = "unseen.parquet"  # the output on rows that a model was not trained on
INPUT_ROWS = "input_rows.parquet"  # which of the input's rows those are
TRAINING_SUMMARY = "training_summary.json"  # what new rows are compared with
INTERVALS = "intervals.json"  # of a regression
COMMON_FILES = (RUN, PROBE, "config.yaml", "leaderboard.csv")  # of a roster and of a recipe
LOGS = "log"
# These are in log/<the run's id>/.
STOP = "stop"
KEPT = "kept"  # the models of fits, until the run is published
STAGED = "staged"  # a whole copy of the model that is replacing the folder's
PENDING = "pending.json"  # the files that an unfinished publication may have left

_ID = "[0-9a-f]{12}"
_LOG_FILE = (
    rf"{SEGMENT}|(outcome|all_rows)\.json|{STOP}|{re.escape(PENDING)}"
    rf"|{KEPT}/[0-9a-f]{{24}}|({KEPT}/)?{PARTIAL}[0-9a-f]{{32}}"
)
# Format 1 stages a model here, and lists predictor/ as one name.
_STAGING = "staging/"
_PREDICTOR_FILE = (
    r"(predictor|learner|models/trainer)\.pkl|version\.txt|metadata\.json|optuna/hpo_\w+\.db"
    r"|models/(?P<model>[^/]+)/(T\d+/)?(S\d+F\d+/|utils/)?"
    r"((model|model_template|model-internals|oof)\.pkl|xgb\.ubj|model\.pt)"
)


def read_marker(store: Store, name: str) -> dict[str, Any] | None:
    """Return run.json or question.json, if it is ml4ray's."""
    marker = store.read_json(name)
    if not isinstance(marker, dict) or "format_version" not in marker or "id" not in marker:
        return None
    if marker["format_version"] > FORMAT:
        raise InputError(
            f"{store.location} has format {marker['format_version']}, and this ml4ray reads up to "
            f"{FORMAT}. Upgrade ml4ray."
        )
    return marker


def published(store: Store) -> tuple[str, dict[str, Any]] | None:
    """Return the prefix of the folder's model and its run.json. See `LockedFolder.publish`."""
    if record := read_marker(store, RUN):
        return "", record
    for prefix in (f"{log}/{STAGED}/" for log in _log_folders(store)):
        if record := read_marker(store, prefix + RUN):
            return prefix, record
    record = read_marker(store, _STAGING + RUN)
    return (_STAGING, record) if record and record["format_version"] == 1 else None


def all_warnings(record: dict[str, Any]) -> list[str]:
    """Return the warnings of a run.json: the fit's, and that of a rule, which may be replaced."""
    return [*record["warnings"], *filter(None, [(record.get("decision") or {}).get("warning")])]


def model_files(store: Store) -> set[str]:
    """Return the files of the folder's model, and those that an interrupted publication left."""
    files = {n for log in _log_folders(store) for n in store.read_json(f"{log}/{PENDING}") or ()}
    if found := published(store):
        prefix, record = found
        names = [RUN, *record["files"]]
        if record["format_version"] == 1 and "predictor" in names:
            names.remove("predictor")
            names += _predictor_files(store, prefix)
        files |= {place + name for name in names for place in ("", prefix)}
    return {name for name in files if ".." not in PurePosixPath(name).parts}


def log_files(store: Store) -> set[str]:
    """Return the files that any attempt, of this run or a replaced one, wrote to its log."""
    return {name for name in store.files(LOGS) if re.fullmatch(f"{LOGS}/{_ID}/({_LOG_FILE})", name)}


def own_files(store: Store) -> set[str]:
    """Return every file in the folder that ml4ray wrote, and may therefore replace."""
    fingerprint = {FINGERPRINT} if read_marker(store, FINGERPRINT) else set()
    return model_files(store) | log_files(store) | fingerprint


def refuse_taken(store: Store, names: Iterable[str]) -> None:
    """Raise an InputError if a file of the user's is in the way of writing these files."""
    wanted = {PurePosixPath(name) for name in names}
    folders = {parent for name in wanted for parent in name.parents}
    others = map(PurePosixPath, sorted(set(store.files()) - own_files(store)))
    if taken := [file for file in others if file in folders or wanted & {file, *file.parents}]:
        raise InputError(
            f"{store.location} holds {listed(taken, 3)}, which ml4ray did not write, where the run "
            "needs to write. Move that and repeat the command: a finished search is kept."
        )


def _log_folders(store: Store) -> list[str]:
    if store.is_file(LOGS):
        return []
    return [f"{LOGS}/{name}" for name in store.names(LOGS) if re.fullmatch(_ID, name)]


def _predictor_files(store: Store, prefix: str) -> list[str]:
    """Return the files that AutoGluon and the studies' export put in a format 1 predictor/."""
    board = (store.read(f"{prefix}leaderboard.csv") or b"").decode(errors="replace").splitlines()
    models = {None, *(row[0].partition("/")[0] for row in csv.reader(board) if row)}
    names = (name.removeprefix(prefix) for name in store.files(f"{prefix}predictor"))
    matches = (re.fullmatch(f"predictor/({_PREDICTOR_FILE})", name) for name in names)
    # A bag that failed is on no leaderboard, and has saved its template.
    return [
        match[0]
        for match in matches
        if match and (match["model"] in models or re.fullmatch(r"\w+_BAG_L\d", match["model"]))
    ]
