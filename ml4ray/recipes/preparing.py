"""A recipe and its table, checked and split."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.model_selection import train_test_split
from sklearn.pipeline import Pipeline

from ml4ray.data.columns import Column, Schema, as_frame
from ml4ray.data.labelled import open_labelled, schema_of, split_keys, type_features
from ml4ray.data.target import Target, sorted_target
from ml4ray.errors import InputError
from ml4ray.estimators.job import Job
from ml4ray.estimators.pipelines import Sample
from ml4ray.estimators.search_cv import SearchCV
from ml4ray.recipes import parts
from ml4ray.recipes.schema import Modeling, Recipe, Splitter
from ml4ray.splits.copies import with_copies
from ml4ray.splits.policy import Fold, SplitPolicy
from ml4ray.splits.splitters import check_classes

MODEL = "model"


@dataclass(frozen=True)
class RecipeJob:
    """A recipe that is ready to run: its rows, its `SearchCV`, and that search's checked job."""

    recipe: Recipe
    target: Target
    schema: Schema
    train: Sample
    validation: Sample | None
    test: Sample | None
    groups: np.ndarray | None  # or times, of the training rows
    folding: str
    search: SearchCV
    job: Job
    notes: list[str]


def prepare(data: Any, label: str | None, config: Mapping[str, Any]) -> RecipeJob:
    """Read and check a recipe and its table. Raises InputError for all that is refused early."""
    recipe = Recipe.from_dict(config)
    modeling, notes = recipe.modeling, list[str]()
    given = [step.params for step in recipe.preprocessing if step.transformer == parts.SPLITTER]
    params = given[0] if given else {"test_size": 0}
    splitter = Splitter.from_dict(params, where=f"{parts.SPLITTER}.")
    if len({label, splitter.target_column} - {None}) != 1:
        raise InputError("Name one label: with --label, or as the splitter's target_column.")
    label = str(label or splitter.target_column)
    model = parts.model_of(modeling)
    folding = parts.folding_of(modeling, classifier=is_classifier(model))

    named: dict[str, Sequence[str | None]] = {
        "modeling.cv_group_column": [modeling.cv_group_column],
        "modeling.cv_time_column": [modeling.cv_time_column],
        "data.exclude": recipe.data.exclude,
    }
    opened = open_labelled(data, recipe.data, label, needed=named)
    table, reader = opened.table, opened.reader
    notes.extend(opened.notes)
    target, y = sorted_target(table[label], reader, is_classifier(model))
    typed = type_features({name: c for name, c in table.items() if name != label}, reader, notes)
    groups = _take_groups(typed, modeling, folding, notes)
    schema = schema_of(typed, reader)
    rows = Sample(as_frame({name: values for name, (_, values) in typed.items()}, len(y)), y)

    if groups is None and splitter.shuffle and modeling.cv_shuffle is not False:
        policy = SplitPolicy(splitter.random_state, y if target.classes else None)
        if (groups := with_copies(policy, rows.X, y, notes).groups) is not None:
            folding = parts.GROUPED[folding]

    train, test = _set_aside(np.arange(len(y)), splitter.test_size, splitter, y, groups, folding)
    share = splitter.validation_size / (1 - splitter.test_size)
    train, val = _set_aside(train, share, splitter, y, groups, folding)
    sample, validation = rows.take(train), rows.take(val) if len(val) else None
    groups = None if groups is None else groups[train]
    steps = [
        (s.name, parts.step_of(s, schema.names, modeling.random_state))
        for s in recipe.preprocessing
        if s.transformer != parts.SPLITTER
    ]
    pipeline = Pipeline([*steps, (MODEL, model)])
    search = _search(pipeline, modeling, folding, sample, groups, validation)
    job = Job.of(search, sample, groups, validation, notes.append)
    if target.classes:
        splits = chain.from_iterable(job.evaluator.splits.values())
        check_classes([split for split in splits if len(split.val)], sample.y)
    sides = sample, validation, rows.take(test) if len(test) else None
    return RecipeJob(recipe, target, schema, *sides, groups, folding, search, job, notes)


def _take_groups(
    typed: dict[str, tuple[Column, pd.Series]], modeling: Modeling, folding: str, notes: list[str]
) -> np.ndarray | None:
    """Remove the group or time column from the features, and return its ranks."""
    name = modeling.cv_group_column or modeling.cv_time_column
    if folding == "time_series_split" and name is None:
        name = next((column.name for column, _ in typed.values() if column.kind == "date"), None)
        if name is None:
            notes.append("No column holds dates, so the rows' own order is taken as time.")
            return np.arange(len(next(iter(typed.values()))[1]))
        notes.append(f"Rows are ordered by {name!r}.")
    if name is None:
        return None
    key = "cv_time_column" if folding == "time_series_split" else "cv_group_column"
    return split_keys(*typed.pop(name), key)


def _set_aside(
    rows: np.ndarray,
    share: float,
    splitter: Splitter,
    y: np.ndarray,
    groups: np.ndarray | None,
    folding: str,
) -> Fold:
    """Set a share of the rows aside, keeping to groups and time as the folds do."""
    if not share:
        return Fold(rows, rows[:0])
    if groups is not None:
        seed, classes = splitter.random_state, y if splitter.stratify else None
        if folding == "time_series_split":
            return SplitPolicy(seed, times=groups).carve(rows, share)
        return SplitPolicy(seed, classes, groups).carve(rows, share)
    try:
        options = {"random_state": splitter.random_state, "shuffle": splitter.shuffle}
        strata = y[rows] if splitter.stratify else None
        return Fold(*train_test_split(rows, test_size=share, stratify=strata, **options))
    except ValueError as error:
        raise InputError(f"{parts.SPLITTER}: {error}") from None


def _search(
    pipeline: Pipeline,
    modeling: Modeling,
    folding: str,
    sample: Sample,
    groups: np.ndarray | None,
    validation: Sample | None,
) -> SearchCV:
    nested = modeling.cv_enabled and modeling.cv_type == "nested_cv"
    folds, seed = modeling.cv_inner_folds if nested else modeling.cv_folds, modeling.random_state
    cv = parts.splitter_of(folding, folds, modeling, seed)
    if not modeling.cv_enabled:
        rows, stratify = np.arange(len(sample)), is_classifier(pipeline)
        holdout = Splitter(random_state=seed, stratify=stratify)
        cv = None if validation else [_set_aside(rows, 0.2, holdout, sample.y, groups, folding)]
    if "random_state" in modeling.search_space:
        raise InputError("random_state cannot be searched. Set modeling.random_state.")
    steps = tuple(f"{step}__" for step in pipeline.named_steps)
    space = modeling.search_space.items()
    outer = parts.splitter_of(folding, modeling.cv_folds, modeling, modeling.cv_random_state)
    return SearchCV(
        pipeline,
        {name if name.startswith(steps) else f"{MODEL}__{name}": values for name, values in space},
        strategy=modeling.strategy,
        n_trials=modeling.n_trials,
        strategy_params=modeling.strategy_params,
        scoring=modeling.metric,
        cv=cv,
        outer_cv=outer if nested else None,
        tune_threshold=modeling.tune_threshold,
        timeout=modeling.timeout,
        random_state=seed,
        progress=modeling.progress,
    )
