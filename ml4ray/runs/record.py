"""What every finished run keeps beside its model, whether of a roster or of a recipe."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import yaml

from ml4ray.data.columns import Schema
from ml4ray.data.locations import is_location
from ml4ray.data.target import Target
from ml4ray.host.versions import recorded_versions
from ml4ray.runs.journal import Journal
from ml4ray.runs.layout import FORMAT, RUN
from ml4ray.runs.store import Store
from ml4ray.runs.tables import write_report_csv


@dataclass(frozen=True)
class RunRecord:
    """The contents of run.json, config.yaml and leaderboard.csv."""

    kind: Literal["roster", "recipe"]
    source: Any  # the user's table, or its location
    target: Target
    schema: Schema  # of the columns that the model uses
    eval_metric: str
    decision_threshold: float | None
    details: Mapping[str, Any]  # the rest of run.json, which depends on the kind
    settings: Mapping[str, Any]
    leaderboard: pd.DataFrame

    def to_json(self, journal: Journal) -> dict[str, Any]:
        """Return run.json, less its list of files."""
        return {
            "format_version": FORMAT,
            "id": journal.folder.id,
            "kind": self.kind,
            "source": location_of(self.source),
            "label": self.target.name,
            "problem_type": self.target.problem_type,
            "classes": list(self.target.classes),
            "quantiles": list(self.target.quantiles),
            "eval_metric": self.eval_metric,
            "decision_threshold": self.decision_threshold,
            **self.details,
            "schema": asdict(self.schema),
            "warnings": journal.warnings,
            "notes": journal.notes,
            "stages": journal.stages,
            "seconds": journal.seconds,
            "versions": recorded_versions() | self.details.get("versions", {}),
        }

    def publish(self, bundle: Path, journal: Journal) -> None:
        """Add the record to a local folder that holds the model, and make that the run's."""
        write_settings(bundle, self.settings)
        write_report_csv(self.leaderboard, bundle / "leaderboard.csv")
        write_record(bundle, self.to_json(journal))
        journal.folder.publish(bundle)


def write_settings(bundle: Path, settings: Mapping[str, Any]) -> None:
    plain = json.loads(json.dumps(settings, default=_plain))
    (bundle / "config.yaml").write_text(yaml.safe_dump(plain, sort_keys=False), "utf-8")


def write_record(bundle: Path, record: dict[str, Any]) -> None:
    """Write run.json, with the list of the bundle's other files."""
    text = json.dumps(record | {"files": Store(bundle).files()}, indent=2, default=_plain)
    (bundle / RUN).write_text(text + "\n", "utf-8")


def decision_record(decision: dict[str, Any] | None, metric_cut: float | None) -> dict[str, Any]:
    """Return the keys of run.json that say how a run decides. A rule overrides the metric's cut."""
    cut = decision["rule"]["cut"] if decision else metric_cut
    return {"decision": decision, "decision_threshold": cut, "metric_threshold": metric_cut}


def location_of(table: Any) -> str | None:
    """Return where a table came from, or None for one in memory."""
    return Store(table).location if is_location(table) else None


def _plain(value: Any) -> Any:
    """Spell a value that JSON cannot hold, such as a distribution."""
    return value.item() if isinstance(value, np.generic) else repr(value)
