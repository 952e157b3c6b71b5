"""The `ml4ray` command: thin commands over the Python API, which they import only when run."""

from ml4ray.cli.commands import app
from ml4ray.cli.process import run


def main() -> None:
    run(app)
