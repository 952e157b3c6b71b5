"""What the benchmarks share: recorded results, losses, and ml4ray's settings for a dataset."""

import json
import os
import platform
import sys
import time
from pathlib import Path

import numpy as np

RESULTS = Path(__file__).parent / "results"
UNPAIRED = "hpo.spaces.GBM.parameters.column_pairs=null"


def recorded(name):
    file = RESULTS / f"{name}.json"
    return json.loads(file.read_text()) if file.exists() else None


def record(name, result):
    """Keep a result with the command and the machine that gave it."""
    command = " ".join(["python", *sys.orig_argv[1:]])
    result = {
        "command": command,
        "machine": f"{os.cpu_count()} cores, {platform.machine()}",
        **result,
    }
    file = RESULTS / f"{name}.json"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(result, indent=1) + "\n")
    return result


def row_losses(entry, test, predicted):
    """Squared errors, or log losses from a frame with one column per class."""
    if entry.task == "regression":
        return (np.asarray(predicted, dtype=float) - test[entry.target].to_numpy()) ** 2
    column = predicted.columns.get_indexer(test[entry.target])
    return -np.log(np.maximum(predicted.to_numpy(float)[np.arange(len(test)), column], 1e-15))


def summarise(entry, losses, blocks=20):
    """The test loss, and that of each block of rows, for paired standard errors."""

    def mean(values):
        return float(np.sqrt(values.mean()) if entry.task == "regression" else values.mean())

    return {
        "loss": mean(losses),
        "blocks": [round(mean(losses[i::blocks]), 6) for i in range(blocks)],
    }


def settings_for(entry, seed=0):
    split = [
        f"split.group_column={entry.group or 'null'}",
        f"split.time_column={entry.time or 'null'}",
    ]
    return [f"problem_type={entry.task}", f"execution.seed={seed}", *split]


def config_for(entry, preset, *settings, seed=0):
    from ml4ray.config import Ml4Config, presets

    return Ml4Config.from_dict(
        presets.resolve(preset, None, [*settings_for(entry, seed), *settings])
    )


def test_loss(entry, run, test):
    predicted = run.predict(test) if entry.task == "regression" else run.predict_proba(test)
    return summarise(entry, row_losses(entry, test, predicted))


def markdown(rows):
    head, *body = [[str(cell) for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *body))


def write_section(name, text):
    """Replace what stands between a section's two markers in docs/benchmarks.md."""
    page = Path(__file__).parents[1] / "docs/benchmarks.md"
    before, rest = page.read_text().split(f"<!-- {name} -->\n")
    after = rest.split(f"<!-- /{name} -->\n")[1]
    page.write_text(f"{before}<!-- {name} -->\n{text}\n<!-- /{name} -->\n{after}")
    print(text)


def once(name, measure):
    """Return a recorded result, or measure and record it. Delete its file to measure again."""
    return recorded(name) or record(name, measure())


def search_only(entry, config, data=None):
    """Run ml4ray's search alone, timed from the prepared table to the confirmed winners."""
    from concurrent.futures import ThreadPoolExecutor
    from types import SimpleNamespace

    from benchmarks import datasets
    from ml4ray.engine.problem import Problem
    from ml4ray.quiet import quiet
    from ml4ray.runs import folder
    from ml4ray.runs.journal import Journal
    from ml4ray.stages import fingerprint, preparing, searching

    with quiet(), ThreadPoolExecutor(1) as background:
        problem = Problem.of(
            datasets.load(entry)[0] if data is None else data, entry.target, config
        )
        with folder.claim(
            folder.open_for_writing(None), fingerprint.question_of(problem), overwrite=False
        ) as claim:
            journal = Journal(claim, time.time(), None, None)
            searched = searching.search(
                problem, background.submit(preparing.generate_features, problem), journal, None
            )
    busy = (
        sum(result.core_seconds for result in journal.results) / searched.seconds / os.cpu_count()
    )
    winners = {name: outcome.winner.params for name, outcome in searched.outcomes.items()}
    return SimpleNamespace(
        problem=problem,
        seconds=searched.seconds,
        busy=busy,
        winners=winners,
        results=journal.results,
        outcomes=searched.outcomes,
    )


def timed(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start
