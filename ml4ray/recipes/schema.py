"""The keys of the `preprocessing` and `modeling` blocks."""

from typing import Any, Literal

from pydantic import Field

from ml4ray.config.schema import Data
from ml4ray.config.section import Section

Folding = Literal[
    "k_fold",
    "stratified_k_fold",
    "shuffle_split",
    "time_series_split",
    "group_k_fold",
    "stratified_group_k_fold",
]


class Step(Section):
    name: str
    transformer: str
    params: dict[str, Any] = {}


class Splitter(Section):
    """The params of the TrainTestSplitter step."""

    test_size: float = Field(default=0.2, ge=0, lt=1)
    validation_size: float = Field(default=0, ge=0, lt=1)
    random_state: int = 42
    shuffle: bool = True
    stratify: bool = False
    target_column: str | None = None


class BaseModel(Section):
    type: str
    params: dict[str, Any] = {}


class Modeling(Section):
    type: Literal["hyperparameter_tuner"]
    base_model: BaseModel
    strategy: str = "random"
    search_space: dict[str, Any] = {}
    n_trials: int = Field(10, ge=1)
    metric: str = "accuracy"
    timeout: float | None = Field(None, gt=0)
    strategy_params: dict[str, Any] = {}
    cv_enabled: bool = True
    cv_folds: int = Field(5, ge=2)
    cv_type: Folding | Literal["nested_cv"] = "k_fold"
    cv_inner_folds: int = Field(3, ge=2)
    cv_nested_type: Folding | Literal["auto"] = "auto"
    cv_shuffle: bool | None = None
    cv_group_column: str | None = None
    cv_time_column: str | None = None
    cv_gap: int = Field(0, ge=0)
    cv_max_train_size: int | None = Field(None, ge=1)
    cv_test_size: int | None = Field(None, ge=1)
    tune_threshold: bool = False
    random_state: int = 42
    cv_random_state: int = 42
    progress: bool = False


class Recipe(Section):
    preprocessing: list[Step] = []
    modeling: Modeling
    data: Data = Field(default_factory=Data)
