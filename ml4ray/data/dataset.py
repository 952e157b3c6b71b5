"""From a user's table to checked, typed rows."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ml4ray.config import Ml4Config
from ml4ray.config.rules import BALANCE_WEIGHT
from ml4ray.config.schema import Data
from ml4ray.config.split_rules import check_beside_validation
from ml4ray.data.amounts import read_amounts
from ml4ray.data.cells import Distinct, is_text
from ml4ray.data.columns import Column, Reader, Schema, as_frame
from ml4ray.data.headers import UNNAMED
from ml4ray.data.labelled import (
    Labelled,
    complete,
    open_labelled,
    schema_of,
    stacked,
    type_features,
)
from ml4ray.data.reading import check_size
from ml4ray.data.split_columns import SplitColumns, TypedKeys, read_folds, validation_fold
from ml4ray.data.target import Target, infer_target, look_alike, training_labels
from ml4ray.errors import InputError, listed

MIN_ROWS = 20
RARE_CLASS_ROWS = 10


@dataclass(frozen=True)
class Rows:
    """Typed features, encoded labels and row weights."""

    X: pd.DataFrame
    y: np.ndarray
    weights: np.ndarray | None
    amounts: Mapping[str, np.ndarray] = field(default_factory=dict)  # that `decision.costs` names

    def __len__(self) -> int:
        return len(self.y)

    @property
    def weights_or_ones(self) -> np.ndarray:
        return np.ones(len(self)) if self.weights is None else self.weights

    def take(self, rows: np.ndarray) -> Rows:
        """Select rows by position. Consecutive ones are a view, not a copy."""
        consecutive = len(rows) and (np.diff(rows) == 1).all()
        at = slice(rows[0], rows[-1] + 1) if consecutive else rows
        weights = None if self.weights is None else self.weights[at]
        return Rows(
            self.X.iloc[at], self.y[at], weights, {k: v[at] for k, v in self.amounts.items()}
        )

    def followed_by(self, other: Rows) -> Rows:
        """Return these rows and then another table's, which has the same columns."""
        X = {name: stacked(column, other.X[name]) for name, column in self.X.items()}
        y = np.append(self.y, other.y)
        weights = None
        if self.weights is not None and other.weights is not None:
            weights = np.append(self.weights, other.weights)
        amounts = {name: np.append(own, other.amounts[name]) for name, own in self.amounts.items()}
        return Rows(as_frame(X, len(y)), y, weights, amounts)


@dataclass(frozen=True)
class Dataset:
    """A training table, checked and typed. The rows of a validation table follow its own."""

    rows: Rows
    target: Target
    schema: Schema
    split_columns: SplitColumns
    notes: list[str]  # what was inferred, retyped or dropped
    warnings: list[str]
    index: pd.Index  # of the training table's rows in the input: its own index, or their places
    validation_index: pd.Index | None = None  # likewise, of a validation table's rows
    # Of a sample that favours rare classes: how many of the table's rows each stands for, in ratio.
    stands_for: np.ndarray | None = None


def load_dataset(
    source: Any, label: str, config: Ml4Config, validation: Any = None, *, sampling: bool = False
) -> Dataset:
    """Read, check and type a training table, and any validation table as the former is typed."""
    if validation is not None:
        check_beside_validation(config.split)
    label = str(label).strip()
    roles, named = named_columns(label, config)
    opened = open_labelled(source, config.data, label, needed=named, sampling=sampling)
    table, reader = opened.table, opened.reader
    notes: list[str] = []
    warnings: list[str] = []

    labels = training_labels(table[label], label, reader, config)
    if (unlabelled := labels.isna().to_numpy()).any():
        warnings.append(describe_unlabelled(unlabelled.sum(), table[label][unlabelled], reader))
        table, labels = table[~unlabelled], labels.dropna()
    if len(labels) < MIN_ROWS:
        raise InputError(f"{len(labels)} rows have a label in {label!r}; at least {MIN_ROWS} must.")
    target = infer_target(labels, label, config)
    y = target.encode(labels)
    notes.append(_describe(target, inferred=config.problem_type is None))
    notes.extend(opened.notes)
    if target.task == "multiclass" and (alike := look_alike(target.classes)):
        message = f"The label {label!r} has classes that look like one: {listed(alike)}."
        if label in reader.untyped and config.problem_type is None:
            raise InputError(f"{message} If they differ, set problem_type=multiclass.")
        warnings.append(f"{message} They are kept apart.")
    if target.classes:
        counts = np.bincount(y)
        if rare := [c for c, n in zip(target.classes, counts, strict=True) if n < RARE_CLASS_ROWS]:
            warnings.append(
                f"Classes with under {RARE_CLASS_ROWS} rows are kept, but can hardly be learnt: "
                f"{listed(rare)}."
            )
        # AutoGluon's bag drops a class of one row, so that row is given twice.
        if len(lone := np.flatnonzero(counts[y] == 1)):
            again = np.concatenate([np.arange(len(y)), lone])
            table, y = table.iloc[again], y[again]

    features = {name: column for name, column in table.items() if name not in roles}
    schema, X = _type_features(features, len(y), reader, notes)
    _check_monotone(config, schema)
    keys, name = TypedKeys.read(table, config.split, reader), config.split.fold_column
    folds = read_folds(table[name], name) if name else None
    amounts = read_amounts(table, config.decision.columns, reader)
    rows = Rows(X, y, read_weights(table, config.engine.sample_weight, reader), amounts)
    if validation is None:
        return Dataset(rows, target, schema, keys.numbered(folds), notes, warnings, table.index)

    added, their_keys, index = _load_validation(validation, target, schema, config, keys, warnings)
    check_size(len(rows) + len(added), len(schema.columns))
    columns = keys.followed_by(their_keys).numbered(validation_fold(len(rows), len(added)))
    rows = rows.followed_by(added)
    return Dataset(rows, target, schema, columns, notes, warnings, table.index, index)


def load_test(
    source: Any,
    target: Target,
    schema: Schema,
    options: Data,
    weight_column: str | None,
    amounts: Sequence[str] = (),
) -> Rows:
    """Read labelled rows that only score the shipped model. Their weights are optional."""
    return open_test(source, target, schema, options, weight_column, amounts)[0]


def open_test(
    source: Any,
    target: Target,
    schema: Schema,
    options: Data,
    weight_column: str | None,
    amounts: Sequence[str] = (),
) -> tuple[Rows, Labelled]:
    """As `load_test`, and also return the same rows as they came, with all of their columns."""
    opened = _open_beside(
        source, target, schema, options, {"decision.costs": amounts}, weight_column
    )
    rows, table = _typed_alike(opened, target, schema, weight_column, amounts, "The test table")
    return rows, replace(opened, table=table)


def _load_validation(
    source: Any,
    target: Target,
    schema: Schema,
    config: Ml4Config,
    keys: TypedKeys,
    warnings: list[str],
) -> tuple[Rows, TypedKeys, pd.Index]:
    """Read a validation table. A refit learns from it, so it needs what the training table has."""
    weights, amounts = config.engine.sample_weight, config.decision.columns
    needed = named_columns(target.name, config)[1]
    del needed["data.exclude"], needed["data.categorical"]
    try:
        opened = _open_beside(source, target, schema, config.data, needed)
        rows, table = _typed_alike(opened, target, schema, weights, amounts, "It")
        own_keys = TypedKeys.read(table, config.split, opened.reader, keys.time_column)
    except InputError as error:
        raise InputError(f"The validation table cannot be used. {error}") from None
    remarks = list(opened.notes)
    if unlabelled := len(opened.table) - len(table):
        remarks.append(f"{unlabelled:,} rows have no label, or an infinite one, and are left out.")
    warnings.extend(f"In the validation table: {remark}" for remark in remarks)
    return rows, own_keys, table.index


def _open_beside(
    source: Any,
    target: Target,
    schema: Schema,
    options: Data,
    needed: Mapping[str, Sequence[str | None]],
    weight_column: str | None = None,
) -> Labelled:
    optional = [*schema.names, *filter(None, [weight_column])]
    return open_labelled(
        source, options, target.name, needed=needed, optional=optional, decimal=schema.decimal
    )


def _typed_alike(
    opened: Labelled,
    target: Target,
    schema: Schema,
    weight_column: str | None,
    amounts: Sequence[str],
    subject: str,
) -> tuple[Rows, pd.DataFrame]:
    """Return another table's labelled rows with the training table's types, and as they came."""
    table, reader = opened.table, opened.reader
    labels = target.read(table[target.name], reader)
    table, labels = table[labels.notna().to_numpy()], labels.dropna()
    y = target.encode(labels)
    if not len(y):
        raise InputError(f"{subject} has no labelled rows.")
    if target.classes and (y < 0).any():
        raise InputError(f"{subject} has new classes: {listed(labels[y < 0].unique())}.")
    weights = read_weights(table, weight_column, reader) if weight_column in table.columns else None
    X = schema.apply(table, reader.options)
    return Rows(X, y, weights, read_amounts(table, amounts, reader)), table


def named_columns(
    label: str, config: Ml4Config
) -> tuple[set[str], dict[str, Sequence[str | None]]]:
    """Return the columns that are not features, and the columns that each setting names."""
    weight = config.engine.sample_weight
    named: dict[str, Sequence[str | None]] = {
        "split.group_column": [config.split.group_column],
        "split.fold_column": [config.split.fold_column],
        "engine.sample_weight": [None if weight == BALANCE_WEIGHT else weight],
        "data.exclude": config.data.exclude,
    }
    features: dict[str, Sequence[str | None]] = {
        "split.time_column": [config.split.time_column],
        "data.categorical": config.data.categorical,
        "decision.costs": config.decision.columns,
        "roster.monotone_constraints": list(config.roster.monotone_constraints),
    }
    for key, names in (named | features).items():
        if label in names and key != "data.categorical":
            raise InputError(f"{key} cannot name the label, {label!r}.")
    return {label, *(name for names in named.values() for name in names if name)}, named | features


def describe_unlabelled(rows: int, cells: pd.Series, reader: Reader) -> str:
    message = f"{rows:,} rows have no label, or an infinite one, and are left out."
    words = Distinct.of(cells).trimmed().without(reader.declared_missing)
    if not is_text(cells) or not len(words):
        return message
    return (
        f"{message} Their label is {listed(words.text)}: if that is a class, list "
        f"{cells.name!r} in data.categorical."
    )


def _describe(target: Target, *, inferred: bool) -> str:
    detail = f", with {len(target.classes)} classes" if target.classes else ""
    if target.task == "binary":
        detail = f", with {target.classes[1]!r} as the positive class"
    how = " (inferred; problem_type overrides it)" if inferred else ""
    return f"The problem is {target.problem_type}{detail}{how}."


def _type_features(
    features: dict[str, pd.Series], rows: int, reader: Reader, notes: list[str]
) -> tuple[Schema, pd.DataFrame]:
    unnamed = [name for name in features if re.fullmatch(rf"{UNNAMED}\d+", name)]
    remarks: dict[str, list[str]] = {"Dropped, having no name": unnamed} if unnamed else {}
    named = {name: series for name, series in features.items() if name not in unnamed}
    typed = type_features(named, reader, notes)
    for name, (column, values) in list(typed.items()):
        if reason := _useless(column, values):
            remarks.setdefault(f"Dropped, {reason}", []).append(name)
            del typed[name]
        elif _retyped(column, features[name], reader):
            remarks.setdefault(f"Read as {column.kind}", []).append(name)
    notes.extend(f"{remark}: {listed(names, 50)}." for remark, names in remarks.items())
    if not typed:
        raise InputError(" ".join(["No column is left to learn from.", *notes[1:]]))
    X = as_frame({name: values for name, (_, values) in typed.items()}, rows)
    return schema_of(typed, reader), X


def _retyped(column: Column, given: pd.Series, reader: Reader) -> bool:
    """Whether text was read as something that its user may not expect."""
    if not is_text(given) or column.kind == "category":
        return False
    return column.kind != "number" or reader.plain_numbers(column, given.array[:50]) is None


def _useless(column: Column, values: pd.Series) -> str | None:
    if len(pd.unique(values.values[:20])) < 2 and values.nunique(dropna=False) < 2:
        return "holding one value or none"
    if column.kind == "category" and len(values.dtype.categories) == values.count() > MIN_ROWS:
        return "as no value repeats"
    return None


def _check_monotone(config: Ml4Config, schema: Schema) -> None:
    kinds = {column.name: column.kind for column in schema.columns}
    for name in config.roster.monotone_constraints:
        if kinds.get(name) not in ("number", "boolean"):
            raise InputError(f"roster.monotone_constraints names {name!r}, no numeric feature.")


def read_weights(
    table: pd.DataFrame, name: str | None, reader: Reader, *, whole: bool = True
) -> np.ndarray | None:
    """Read a column of weights. Those of a table's part, which is not `whole`, may all be 0."""
    if name is None or name == BALANCE_WEIGHT:
        return None
    values = reader.numbers(name, table[name])[1]
    weights = complete(values, name, "engine.sample_weight").to_numpy()
    if not np.isfinite(weights).all() or (weights < 0).any() or (whole and not weights.any()):
        raise InputError(f"The weights in {name!r} must be finite, not negative, and not all 0.")
    return weights
