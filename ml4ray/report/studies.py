"""Studies as SQLite files for Optuna's own tools. They are exports: no run reads them."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from pathlib import Path

import optuna
from optuna.trial import FrozenTrial, TrialState

from ml4ray.fits.outcomes import StudyOutcome, TrialRecord
from ml4ray.search.space import Space

_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


def _frozen(trial: TrialRecord, space: Space) -> FrozenTrial:
    notes = {"guided": trial.guided, "screen_value": trial.screen_value, "error": trial.error}
    made = optuna.trial.create_trial(
        state=_STATES[trial.state],
        value=trial.value,
        params=trial.draws,
        distributions=space.distributions(trial.draws),
        user_attrs={name: note for name, note in notes.items() if note is not None},
        intermediate_values={k: v for k, v in enumerate(trial.fold_values) if v is not None},
    )
    made.datetime_start = datetime.fromtimestamp(trial.started)
    made.datetime_complete = made.datetime_start + timedelta(seconds=trial.seconds)
    return made


def export_studies(folder: Path, studies: Iterable[tuple[Space, StudyOutcome]]) -> None:
    """Write each study to `folder`, as <its name>.db."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    for space, outcome in studies:
        folder.mkdir(parents=True, exist_ok=True)
        name = space.spec.study_name
        storage = optuna.storages.RDBStorage("sqlite://")  # in memory: a file syncs every trial
        study = optuna.create_study(storage=storage, study_name=name, direction="maximize")
        study.set_user_attr("spec", space.spec.name)
        study.set_user_attr("default_value", outcome.baseline and outcome.baseline.value)
        study.add_trials(_frozen(trial, space) for trial in outcome.trials)
        with storage.engine.connect() as connection:
            connection.exec_driver_sql("VACUUM INTO ?", (str(folder / f"{name}.db"),))
        storage.engine.dispose()
