"""A Ray Serve application that answers for any run over HTTP."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from ml4ray.config.section import Section
from ml4ray.errors import InputError
from ml4ray.host.extras import require_extra
from ml4ray.serving.portable import model_files
from ml4ray.serving.run import load


class Settings(Section):
    run: str  # a path or a URI
    batch: int = Field(64, ge=1)  # the most requests that are predicted together


def build(arguments: Mapping[str, Any]) -> Any:
    """Return Serve's application. `arguments` are the `args` of cluster/serve.yaml."""
    require_extra("serve", "fastapi", "Ray Serve")
    from ray import serve

    from ml4ray.distributed.predicting_replica import Replica

    if "run" not in arguments:
        raise InputError("The application needs the argument `run`: a run folder's path or URI.")
    settings = Settings.from_dict(arguments)
    run = load(settings.run)
    # Only this machine may have a local folder, so its files go with the application.
    source = model_files(run) if run.store.local else settings.run
    deployment = serve.deployment(
        Replica,
        name="model",
        # By default a replica admits 5 requests, which would be the largest batch.
        max_ongoing_requests=2 * settings.batch + 8,
    )
    return deployment.bind(source, settings.batch)
