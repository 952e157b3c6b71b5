"""Every config key. docs/config.md is generated from the descriptions here."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field

from ml4ray.config import presets
from ml4ray.config.section import Section
from ml4ray.host.own_code import path_of

Task = Literal["binary", "multiclass", "regression"]
ProblemType = Literal["binary", "multiclass", "regression", "quantile"]
MAX_QUANTILES = 99


def _as_names(value: Any) -> Any:
    """Take a lone name as a list of one, and a column called 2024 as text."""
    return [str(name) for name in (value if isinstance(value, list | tuple) else [value])]


def _as_costs(value: Any) -> Any:
    """Take text such as 1e3, which YAML does not read as a number, for one and not for a column."""
    if isinstance(value, dict):
        return {name: _as_costs(entry) for name, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_as_costs(entry) for entry in value]
    is_number = isinstance(value, str) and re.fullmatch(r"[-+]?[\d.]*\d(e[-+]?\d+)?", value, re.I)
    return float(value) if is_number else value


def _as_levels(levels: list[float]) -> list[float]:
    if not 0 < len(set(levels)) <= MAX_QUANTILES or not all(0 < level < 1 for level in levels):
        raise ValueError(f"give 1 to {MAX_QUANTILES} levels between 0 and 1, such as [0.1, 0.9]")
    return sorted(set(levels))


Names = Annotated[list[str], BeforeValidator(_as_names)]
Levels = Annotated[list[float], AfterValidator(_as_levels)]


def key(default: Any, description: str, **bounds: Any) -> Any:
    return Field(default, description=description, **bounds)


class Hpo(Section):
    provider: Literal["none", "ml4_optuna", "autogluon"] = key(
        "none", "Who searches: nobody, ml4ray's Optuna studies, or AutoGluon inside its own fit."
    )
    num_trials: int = key(60, "Trials per spec, before the spec's multiplier.", ge=1, le=100_000)
    cv_folds: int = key(1, "Splits that score each trial. 1 is a single slice.", ge=1, le=100)
    patience_trials: int | None = key(
        20, "End a study after this many trials in a row without a new best. null: never.", ge=1
    )
    space_tier: Literal["full", "capacity_capped"] = key(
        "full", "capacity_capped narrows the parameters that cost time at prediction."
    )
    parallel_trials: int = key(4, "Trials that a study keeps open. It changes the draws.", ge=1)
    startup_trials: int = key(10, "Trials drawn before the sampler starts to learn.", ge=1)
    accelerate: bool = key(
        True, "A portfolio, cheap screens and early stops. false makes every trial a full fit."
    )
    portfolio: int = key(2, "Known good settings per spec that are fitted in full first.", ge=0)
    finalists: int = key(1, "The most trials per spec that are then fitted in full.", ge=1)
    sampler: Literal["tpe", "random", "cmaes"] = key("tpe", "The Optuna sampler.")
    pruner: Literal["wilcoxon", "median", "hyperband", "none"] = key(
        "wilcoxon", "Ends poor trials between folds. Temporal folds are never pruned."
    )
    prune_threshold: float | None = key(
        None, "The Wilcoxon p-value. null: one that can fire halfway through the folds.", gt=0, le=1
    )
    fit_timeout: float = key(
        7200, "Seconds after which one fit counts as hung, is killed and fails its trial.", gt=0
    )
    spaces: dict[str, dict[str, Any]] = key({}, "Your changes to the spaces, by spec.")


class Roster(Section):
    models: Names = key(
        ["GBM:gbdt", "XGB:gbtree", "CAT:symmetric"], "The specs to fit.", min_length=1
    )
    regulated_kind: Literal["glm", "ebm", "rulefit", "scorecard"] | None = key(
        None, "Fit this one glass-box model in place of roster.models."
    )
    monotone_constraints: dict[str, Literal[-1, 1]] = key(
        {}, "Columns that the prediction may only rise (1) or fall (-1) with."
    )


class Engine(Section):
    time_limit: float | None = key(None, "Seconds for the whole run. null: no limit.", gt=0)
    num_bag_folds: Annotated[int, Field(ge=0, le=100)] | Literal["auto"] = key(
        5, "Folds of the bag. 0 fits each model once. auto: 8 on a small table, else 5."
    )
    num_stack_levels: int = key(0, "Stacking levels above the first. Needs bagging.", ge=0, le=3)
    weighted_ensemble: bool = key(True, "Blend the models. false ships the best single one.")
    refit_full: bool = key(
        True,
        "Refit the shipped model on all rows, holdout included, unless its bag is better. "
        "A bagged run without it reserves no holdout.",
    )
    sample_weight: str | None = key(
        None, "A column of row weights, or balance_weight to give each class equal weight."
    )
    calibrate: bool = key(True, "Scale probabilities, where that helps on held-out rows.")
    tune_threshold: bool = key(True, "Choose the cut of a binary run whose metric scores labels.")
    standardise_label: bool = key(
        True, "Train on a numeric label in standard deviations. Results are in its own units."
    )


class Execution(Section):
    seed: int = key(0, "Seeds the splits, the samplers and the models.", ge=0, lt=2**31)
    max_cpus: int | None = key(None, "The most cores that the run uses at once.", ge=1)
    device: Literal["cpu", "cuda"] = key(
        "cpu", "With `cuda`, the specs that gain from a GPU [train on one](gpus.md)."
    )
    final_fit: Literal["cluster", "head"] = key(
        "cluster", "Where the refit runs, and the fits of specs that are not searched."
    )
    dashboard: bool = key(False, "Give an embedded Ray its dashboard, on loopback.")
    worker_wait: float = key(
        900, "Seconds to wait for a node that can run a fit, when the cluster has none.", gt=0
    )


class Deployment(Section):
    max_inference_seconds_per_row: float | None = key(
        None, "Ship the best model that predicts at least this fast, in batches of 10,000.", gt=0
    )


class Split(Section):
    group_column: str | None = key(None, "Keep each group on one side of every split.")
    time_column: str | None = key(None, "Always validate on rows later than the training rows.")
    gap: int | str | None = key(
        None,
        "Leave this much out before validation rows: a duration such as 7d, or a count of times.",
    )
    fold_column: str | None = key(None, "A column that says which fold validates on each row.")
    time_features: Literal["backtest", "keep", "drop"] = key(
        "backtest", "What becomes of the features that only stand for the time column."
    )
    copies_together: bool = key(True, "Keep rows that are copies on one side of every split.")
    out_of_fold: bool = key(
        False,
        "Score a bagged run out of fold, and reserve no holdout. "
        "With a time column or split.holdout_fraction, there is one all the same.",
    )
    holdout_fraction: float | None = key(
        None, "Share of rows held out. null: 500 rows, within 10% to 20%.", gt=0, le=0.5
    )


class Decision(Section):
    costs: Annotated[dict[Any, Any] | list[list[Any]] | None, BeforeValidator(_as_costs)] = key(
        None, "Choose the class that costs least. Each cost is a number or a column of amounts."
    )
    metric: str | None = key(None, "Choose classes so as to do best on this metric, such as f1.")
    min_precision: float | None = key(
        None, "Find the most positives at this precision.", gt=0, le=1
    )
    min_recall: float | None = key(
        None, "Find this share of the positives, as precisely as possible.", gt=0, le=1
    )
    flag_share: float | None = key(None, "Flag this share of rows, the likeliest.", gt=0, lt=1)

    @property
    def given(self) -> dict[str, Any]:
        """The keys that are set. A run takes one at most."""
        return self.model_dump(exclude_none=True)

    @property
    def columns(self) -> list[str]:
        """The columns of amounts that the costs name."""

        def names(costs: Any) -> list[str]:
            if isinstance(costs, dict | list):
                entries = costs.values() if isinstance(costs, dict) else costs
                return [name for entry in entries for name in names(entry)]
            return [costs] if isinstance(costs, str) else []

        return list(dict.fromkeys(names(self.costs)))


class Data(Section):
    exclude: Names = key([], "Columns that are not read, so no model sees them.")
    categorical: Names = key([], "Columns to treat as categories, whatever they look like.")
    missing_values: Names = key([], "More spellings of a missing value.")
    delimiter: str | None = key(None, "A text file's separator. null: the header's.", min_length=1)
    quoted: bool | None = key(
        None, "Whether a text file puts quotes around values. null: as each line shows."
    )
    encoding: str = key("utf-8", "A text file's encoding, such as cp1252 or utf-16.")
    decimal: Literal[".", ","] | None = key(None, "The decimal mark. null: as the values show.")
    day_first: bool | None = key(None, "Whether 01/02/2024 is in February. null: as values show.")
    sample_above: int = key(
        30_000_000,
        "Cells above which the head holds only a sample, and the workers the rest.",
        ge=1000,
    )
    fit_gb: float = key(
        8, "Gigabytes of such a table that one fit holds on a node. More take several nodes.", gt=0
    )


class Ml4Config(Section):
    """The settings of a run, which docs/config.md lists. A bare one searches nothing.

    An unknown key or a bad value raises `InputError`, also when it is assigned later.

    >>> config = Ml4Config.preset("tuned_ensemble")
    >>> config.hpo.num_trials = 20
    """

    problem_type: ProblemType | None = key(None, "null: inferred from the label.")
    quantiles: Levels | None = key(
        None, "The levels that a quantile problem predicts. null: 0.1, 0.5 and 0.9."
    )
    eval_metric: str | Callable[..., float] | None = key(
        None, "A metric's name, or module:function. null: log_loss or root_mean_squared_error."
    )
    metric_input: Literal["labels", "probabilities"] | None = key(
        None, "What your own metric takes. null: probabilities if its argument is so named."
    )
    positive_class: bool | int | float | str | None = key(
        None, "The class that a binary metric is about. null: the rarer one."
    )
    hpo: Hpo = Field(default_factory=Hpo)
    roster: Roster = Field(default_factory=Roster)
    engine: Engine = Field(default_factory=Engine)
    execution: Execution = Field(default_factory=Execution)
    deployment: Deployment = Field(default_factory=Deployment)
    split: Split = Field(default_factory=Split)
    decision: Decision = Field(default_factory=Decision)
    data: Data = Field(default_factory=Data)

    @property
    def levels(self) -> tuple[float, ...]:
        """The quantiles to predict. Other problems have none."""
        usual = (0.1, 0.5, 0.9) if self.problem_type == "quantile" else ()
        return tuple(self.quantiles or usual)

    @property
    def task(self) -> Task | None:
        """The kind of label, if the settings name it. Quantiles are those of a regression's."""
        return "regression" if self.levels or self.problem_type == "quantile" else self.problem_type

    @classmethod
    def preset(cls, name: str) -> Self:
        """Return a preset's settings. Raises InputError unless `ml4ray presets` lists `name`."""
        return cls.from_dict(presets.values(name))

    def to_dict(self) -> dict[str, Any]:
        """Return plain values. A metric or a model that is an object is reduced to its name."""
        values = self.model_dump(exclude={"eval_metric"})
        for spec, space in self.hpo.spaces.items():
            given = space.keys() & {"estimator", "model"}
            values["hpo"]["spaces"][spec] |= {key: path_of(space[key]) for key in given}
        metric = self.eval_metric
        name = getattr(metric, "__name__", str(metric)) if callable(metric) else metric
        return {"eval_metric": name, **values}
