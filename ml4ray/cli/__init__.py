"""The `ml4ray` command: thin commands over the Python API, which they import only when run."""

from ml4ray.cli import evaluate, export, fitting, predict, runs
from ml4ray.cli.options import app
from ml4ray.cli.process import run

# Importing a module adds its commands.
__all__ = ["app", "evaluate", "export", "fitting", "main", "predict", "runs"]


def main() -> None:
    run(app)
