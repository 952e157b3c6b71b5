"""What `show` says of a folder, whether its run is finished, live or interrupted."""

from typing import Any

from ml4ray.errors import InputError
from ml4ray.report.progress import STAGES, STUDY_COLUMNS, study_rows
from ml4ray.report.summary import summary_lines
from ml4ray.report.text import duration, table
from ml4ray.runs import folder, lease
from ml4ray.runs.log import read_log
from ml4ray.runs.store import Store

LAST_SEGMENTS = 12


def run_status(store: Store) -> dict[str, Any]:
    """Return run.json with the search report, or for an unfinished run its latest progress."""
    fingerprint, model = folder.read_marker(store, folder.FINGERPRINT), folder.published(store)
    live = fingerprint is not None and lease.is_held(store)
    if model and not live and (fingerprint is None or fingerprint["id"] == model[1]["id"]):
        composition = store.read_json(f"{model[0]}ensemble_composition.json") or {}
        return {"state": "finished", **model[1], "search": composition.get("search")}
    if fingerprint is None:
        raise InputError(f"{store.location} is not an ml4ray run.")
    records = read_log(store, f"{folder.LOGS}/{fingerprint['id']}", last=LAST_SEGMENTS)
    latest = {record["kind"]: record for record in records}
    return {
        "state": "running" if live else "interrupted",
        "stage": latest.get("stage", {}).get("name", "hyperparameter_search"),
        "seconds": records[-1]["at"] if records else 0,
        "progress": latest.get("progress"),
        "has_earlier_model": model is not None,
    }


def status_lines(status: dict[str, Any], path: str) -> list[str]:
    if status["state"] == "finished":
        return summary_lines(status, path)
    stage = STAGES.get(status["stage"], "Preparing").lower()
    lines = [f"The run in {path} is {status['state']}: {stage}, {duration(status['seconds'])} in."]
    if status["progress"]:
        lines += table([STUDY_COLUMNS, *study_rows(status["progress"])])
    if status["has_earlier_model"]:
        lines.append("The earlier model stays in place until this run has finished.")
    if status["state"] == "interrupted":
        lines.append("Repeat its command to continue it.")
    return lines
