"""Publishing a few small files in place of a fitted model's."""

import tempfile
from pathlib import Path

from ml4ray.runs import folder, layout
from ml4ray.runs.fingerprint import Fingerprint
from ml4ray.runs.store import Store

OLD = ("leaderboard.csv", "rules.csv", "predictor/models/Old/model.pkl")
NEW = ("leaderboard.csv", "coefficients.csv", "predictor/models/New/model.pkl")


def publish(path, names, seed):
    """Publish files that hold their seed, and return the run's id."""
    store = folder.open_for_writing(path)
    with (
        folder.lock(store, Fingerprint({"seed": seed}, {}), overwrite=True) as locked,
        tempfile.TemporaryDirectory() as bundle,
    ):
        locked.log.append({"kind": "note"})
        for name in names:
            Store(bundle).write(name, b"%d" % seed)
        record = {"format_version": layout.FORMAT, "id": locked.id, "files": Store(bundle).files()}
        Store(bundle).write_json(layout.RUN, record)
        locked.publish(Path(bundle))
    return locked.id
