"""A fold plan as a table for `ml4ray plan`, with a line for each fold."""

from collections.abc import Iterator

import numpy as np

from ml4ray.data.dataset import Dataset
from ml4ray.splits.plan import FoldPlan
from ml4ray.splits.policy import Fold

BAR_WIDTH = 24
LEGEND = "Rows at = train and rows at # validate; a pair counts the former, then the latter."


def fold_table(plan: FoldPlan, dataset: Dataset, *, searched: bool) -> list[list[str]]:
    """Return a header, and the cells of each fold and of the holdout."""
    lines = [
        {"Fold": name, **_bar(plan, fold, before), **_facts(fold, dataset)}
        for name, fold, before in _named_folds(plan, searched)
    ]
    return [list(lines[0]), *(list(line.values()) for line in lines)]


def _named_folds(plan: FoldPlan, searched: bool) -> Iterator[tuple[str, Fold, int]]:
    """Yield each distinct fold, and how many rows the earlier folds of its kind validate on."""
    folds, bag = plan.numbered()
    search = list(range(len(plan.search) * searched))
    for number in (*(n for n in search if n not in bag), *bag):
        roles = []
        if number in bag:
            roles.append(f"bag {bag.index(number) + 1}" if plan.bagged else "final")
        if number in search:
            roles.append(f"search {number + 1}" if len(search) > 1 else "search")
        kind = bag if number in bag else search
        before = sum(len(folds[n].val) for n in kind[: kind.index(number)])
        yield ", ".join(roles), folds[number], before
    if len(plan.holdout):
        yield "holdout", Fold(plan.tuning, plan.holdout), plan.rows - len(plan.holdout)


def _bar(plan: FoldPlan, fold: Fold, before: int) -> dict[str, str]:
    """Draw the whole table: in time order if it has one, and else to show the sides' sizes."""
    times = plan.policy.times
    if times is None:
        trained, start, end = len(plan.tuning), before, before + len(fold.val)
    else:
        edges = times[fold.train].max() + 1, times[fold.val].min(), times[fold.val].max() + 1
        trained, start, end = (int(np.count_nonzero(times < edge)) for edge in edges)
    cell = plan.rows / BAR_WIDTH
    first = min(round(start / cell), BAR_WIDTH - 1)
    # However short a gap is, it shows.
    length = min(round(trained / cell), first - 1) if trained < start else round(trained / cell)
    bar = ("=" * max(length, 1)).ljust(BAR_WIDTH, ".")
    last = max(round(end / cell), first + 1)
    title = "Table" if times is None else "Table, in time order"
    return {title: bar[:first] + "#" * (last - first) + bar[last:]}


def _facts(fold: Fold, dataset: Dataset) -> dict[str, str]:
    groups, times = dataset.split_columns.groups, dataset.split_columns.times
    counts = {"Rows": [len(side) for side in fold]}
    if dataset.target.task == "binary":
        counts["Positives"] = [int(dataset.rows.y[side].sum()) for side in fold]
    if groups:
        counts["Groups"] = [int(np.count_nonzero(np.bincount(groups.codes[s]))) for s in fold]
    facts = {title: f"{train:,}/{val:,}" for title, (train, val) in counts.items()}
    if times:
        train, val = (times.codes[side] for side in fold)
        facts["Trains until"] = times.shown(train.max())
        facts["Validates on"] = f"{times.shown(val.min())} to {times.shown(val.max())}"
    return facts
