"""Answering many requests with few calls of the model, each as if it had come alone."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from ml4ray.errors import InputError
from ml4ray.serving.answers import answer
from ml4ray.serving.finished import FinishedRun

Rows = list[dict[str, Any]]


@dataclass(frozen=True)
class Question:
    rows: Rows
    output: str
    coverage: float


def question_of(body: bytes, output: str, coverage: str | float) -> Question:
    """Read a request. Its body is a row or a list of rows, and so never taken for a path."""
    try:
        parsed = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The body is not JSON: {error}.") from None
    rows = parsed if isinstance(parsed, list) else [parsed]
    if not all(isinstance(row, dict) for row in rows):
        raise InputError('The body must be a row, such as {"age": 41}, or a list of rows.')
    for row in rows:
        for name, value in row.items():
            if isinstance(value, list | dict):
                raise InputError(f"The column {name!r} must hold one value in each row.")
    try:
        return Question(rows, output, float(coverage))
    except ValueError:
        raise InputError(f"coverage must be a number, such as 0.9; got {coverage!r}.") from None


def answer_all(run: FinishedRun, questions: Sequence[Question]) -> list[Rows | Exception]:
    """Return each question's rows of predictions, or the error that it alone has caused."""
    groups = defaultdict(list)
    for at, question in enumerate(questions):
        # Beside a request that has a column, one that lacks it would pass as having gaps.
        columns = frozenset().union(*question.rows)
        groups[question.output, question.coverage, columns].append(at)
    found: dict[int, Rows | Exception] = {}
    for places in groups.values():
        found |= zip(places, _together(run, [questions[at] for at in places]), strict=True)
    return [found[at] for at in range(len(questions))]


def _together(run: FinishedRun, questions: Sequence[Question]) -> list[Rows | Exception]:
    rows = [row for question in questions for row in question.rows]
    try:
        table = answer(run, rows, questions[0].output, questions[0].coverage)
    except Exception as error:
        if len(questions) == 1:
            return [error]
        half = len(questions) // 2
        return _together(run, questions[:half]) + _together(run, questions[half:])
    names = list(table.columns)
    records = (dict(zip(names, row, strict=True)) for row in table.to_numpy().tolist())
    return [list(islice(records, len(question.rows))) for question in questions]
