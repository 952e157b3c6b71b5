"""A table of labelled rows, typed as a run's own were, with the run's predictions of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ml4ray.config.schema import Data
from ml4ray.data.dataset import Rows, open_test
from ml4ray.data.labelled import Labelled, check_present, type_features
from ml4ray.data.reading import read_whole
from ml4ray.errors import InputError, listed
from ml4ray.review.measures import resampled_together
from ml4ray.scoring.metrics import Metric, resolve_metric
from ml4ray.scoring.scored import Scored
from ml4ray.serving.compatibility import has_lost_its_metric
from ml4ray.serving.outputs import estimator_output
from ml4ray.serving.recipe_metric import recipe_metric
from ml4ray.serving.run import RecipeRun, Run

AnyRun = Run | RecipeRun


@dataclass(frozen=True)
class Predicted:
    """One run's predictions of the rows, on the classes and the metric of the run under review."""

    scored: Scored
    answers: np.ndarray  # what `predict` gives, with classes as codes
    proba: np.ndarray | None  # a column per class


@dataclass(frozen=True)
class NewRows:
    """The labelled rows of a table, typed for `run` and as they came."""

    run: AnyRun
    rows: Rows
    opened: Labelled
    left_out: int  # rows without a label

    @classmethod
    def read(
        cls, run: AnyRun, data: Any, options: Data, by: Sequence[str], also: Sequence[str]
    ) -> NewRows:
        """Read a table that must have the columns `by`. Those in `also` are read if it has them."""
        weights = run.settings.get("engine", {}).get("sample_weight")
        amounts = run.config.decision.columns if isinstance(run, Run) else []
        named = [run.label, *run.schema.names, weights, *amounts, *_split_names(run), *by, *also]
        whole = read_whole(data, options, [name for name in named if name])
        check_present({"--by": by}, whole.names)
        rows, opened = open_test(whole, run.target, run.schema, options, weights, amounts)
        return cls(run, rows, opened, len(whole.frame) - len(rows))

    def column(self, name: str) -> pd.Series:
        """Return any of the table's columns, typed."""
        reader, levels = self.opened.reader, self.opened.reader.options.categorical
        if name in self.rows.X and name not in levels:
            return self.rows.X[name]
        if name == _split_names(self.run)[0]:
            options = reader.options.model_copy(update={"categorical": [name]})
            reader = replace(reader, options=options)
        if not (typed := type_features({name: self.opened.table[name]}, reader, [])):
            raise InputError(f"The column {name!r} holds lists or records, which divide no rows.")
        return typed[name][1]

    def unpredicted(self) -> Scored:
        """Return the labels with the run's metric, for `predicted_by` to fill in."""
        run, rows = self.run, replace(self.rows, X=self.rows.X.iloc[:, :0])
        if isinstance(run, RecipeRun):
            metric = recipe_metric(run.search)
        elif run.record["custom_metric"] and not has_lost_its_metric(run.record):
            metric = Metric(run.predictor.eval_metric, None)
        else:
            default = {"eval_metric": None} if has_lost_its_metric(run.record) else {}
            config = run.config.model_copy(update=default)
            metric = resolve_metric(config, run.target.task, rows.y, weighted=False)
        names = (name if name in self.opened.table else None for name in _split_names(run))
        groups, times = (None if name is None else self.column(name) for name in names)
        times = None if times is None or times.dtype.kind not in "Mf" else times
        return Scored(
            rows, np.empty(0), run.target, metric, None, resampled_together(groups, times)
        )

    def predicted_by(self, model: AnyRun, unpredicted: Scored) -> Predicted:
        """Predict the rows with this run, or with one that `check_comparable` has passed."""
        table, options, target = self.opened.table, self.opened.reader.options, self.run.target
        answers = model.predict(table, options)
        if not target.classes:
            numbers = answers.to_numpy("float64")
            return Predicted(replace(unpredicted, output=numbers), numbers, None)
        codes, count, proba = target.encode(answers), len(target.classes), None
        # `Metric.score` takes the decisions of several classes as a column for each.
        output = decisions = codes if count == 2 else codes[:, None] == np.arange(count)
        by_class = unpredicted.metric.scorer.needs_pred
        if isinstance(model, Run) or hasattr(model.search, "predict_proba"):
            frame, proba = model.predict_proba(table, options), np.zeros((len(codes), count))
            proba[:, target.encode(frame.columns.to_series())] = frame.to_numpy()
            output = proba[:, 1] if count == 2 else proba
        elif not by_class:
            if model is not self.run:
                raise InputError(f"{model.path} gives no probabilities, so it cannot be compared.")
            output = estimator_output(model.search, self.rows.X)
        scored = replace(unpredicted, output=output, decisions=decisions if by_class else None)
        return Predicted(scored, codes, proba)


def check_comparable(run: AnyRun, other: AnyRun) -> None:
    """Raise an InputError unless the other run's predictions can be scored as this run's are."""
    if run.label != other.label:
        problem = f"predicts {other.label!r}, and not {run.label!r}"
    elif bool(run.classes) != bool(other.classes):
        problem = f"is a {other.problem_type} run, and not a {run.problem_type} one"
    elif run.quantiles != other.quantiles:
        theirs, ours = (each.quantiles or "one number" for each in (other, run))
        problem = f"predicts {theirs}, and not {ours}"
    elif run.classes and (codes := run.target.encode(pd.Series(other.classes))).min() < 0:
        extra = listed(label for label, code in zip(other.classes, codes, strict=True) if code < 0)
        problem = f"has classes that {run.path} lacks: {extra}"
    else:
        return
    raise InputError(f"The runs cannot be compared: {other.path} {problem}.")


def _split_names(run: AnyRun) -> tuple[str | None, str | None]:
    """Return the run's columns of groups and of times."""
    if isinstance(run, Run):
        return run.config.split.group_column, run.config.split.time_column
    return run.settings["modeling"]["cv_group_column"], run.settings["modeling"]["cv_time_column"]
