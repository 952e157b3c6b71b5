"""The format of the files in spaces/: a roster spec, its model class and its search space."""

import difflib
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.resources import files
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Self

from pydantic import field_validator, model_validator

from ml4ray.config.schema import Ml4Config, ProblemType
from ml4ray.config.section import Section, merged, parse_yaml
from ml4ray.errors import InputError, unknown

if TYPE_CHECKING:
    from ml4ray.config.carried_code import CarriedCode

MIN_REDUCED_TRIALS = 10
_SOURCES = ("estimator", "model")
_ALIASES = {"GBM": "GBM:gbdt", "XGB": "XGB:gbtree", "CAT": "CAT:symmetric"}


class Parameter(Section):
    """One hyperparameter: drawn from a range or from choices, derived, or constant.

    `when`, `derive` and `only` hold expressions over earlier parameters and the data's facts.
    """

    int_range: tuple[int, int] | None = None
    range: tuple[float, float] | None = None
    log: bool = False
    choices: list[Any] | None = None
    derive: str | None = None
    value: Any = None
    when: str | None = None
    only: dict[str, str] = {}  # choice -> the condition under which it is offered
    auxiliary: bool = False  # drawn, but not handed to the model
    capped: list[Any] | None = None  # the range or choices on the capacity-capped tier
    capped_default: Any = None  # replaces the library's default on that tier
    focus: list[Any] | None = None  # the range or choices of the first, unguided draws
    why: str = ""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if len(self.model_fields_set & {"int_range", "range", "choices", "derive", "value"}) != 1:
            raise ValueError("give exactly one of range, int_range, choices, derive and value")
        bounds = self.range or self.int_range
        if bounds and (bounds[0] > bounds[1] or (self.log and bounds[0] <= 0)):
            raise ValueError("a range must rise, and a log range must be above zero")
        if self.choices == []:
            raise ValueError("choices must not be empty")
        return self

    @property
    def domain(self) -> list[Any] | None:
        """The two bounds or the choices; None for a parameter that is not drawn."""
        domain = self.range or self.int_range or self.choices
        return list(domain) if domain else None


class Screening(Section):
    """How a booster's trials are made cheap, and how those that may ship are fitted."""

    cheap: dict[str, Any]  # set in every screen, and not drawn; it includes learning_rate
    ship: dict[str, Any] = {}  # what finalists get for those of them that the space would draw
    full: dict[str, Any] = {}  # set in every full fit, unless the space sets it
    all_rows: dict[str, Any] = {}  # what a winner on a sample gets, to train on a large table
    portfolio_rate: str = "0.05"  # an expression for the learning rate of the portfolio
    ship_rate: tuple[float, float]
    ship_rounds: int  # within ship_rate, the rate is chosen to need about this many rounds
    round_cost: str  # an expression for the work of one round, in any unit

    @property
    def rate(self) -> float:
        return self.cheap["learning_rate"]


class OnGpu(Section):
    """How a spec differs on a GPU, and what keeps it on CPUs."""

    changes: dict[str, Any] = {}  # laid over the spec, beneath the user's own changes
    lacks: list[str] = []  # parameters that the library has only on CPUs
    monotone: bool = True
    quantiles: bool = True


class Spec(Section):
    """A model of the roster, with its search space: one file of spaces/.

    The files that it lists under `extends` are read first, and its own keys laid over them.
    """

    name: str
    title: str  # the model's name on the leaderboard
    summary: str
    model: str  # module:class
    estimator: str | None = None  # a user's scikit-learn estimator, which `model` fits
    frame: bool = False  # whether a user's model gets the features and the label as they are
    raw_label: bool = False  # whether it needs a numeric label in the user's own units
    requires: str | None = None  # a module that must be importable
    extra: str | None = None  # the extra of ml4ray that brings it; such a spec is not searched
    tasks: list[ProblemType] = ["binary", "multiclass", "regression"]
    monotone: bool = False  # whether it honours roster.monotone_constraints
    weights: bool = True  # whether it takes row weights
    cuda: bool = False  # whether its fits gain from a GPU
    gpu: OnGpu = OnGpu()
    glass_box: bool = False  # whether people read the model, so that levels keep their names
    reads_coefficients: bool = False  # whether the size of its coefficients matters
    trial_multiplier: float = 1  # of hpo.num_trials
    fixed: dict[str, Parameter] = {}  # set in every fit, tuned or not
    parameters: dict[str, Parameter] = {}
    screening: Screening | None = None
    warm_starts: list[dict[str, Any]] = []  # the draws of the first trials
    _code: Any = None
    _on_gpu: bool = False

    @field_validator("fixed")
    @classmethod
    def _draws_nothing(cls, fixed: dict[str, Parameter]) -> dict[str, Parameter]:
        if drawn := [name for name, parameter in fixed.items() if parameter.domain]:
            raise ValueError(f"{drawn[0]} has a range or choices, so it belongs under parameters")
        return fixed

    @property
    def code(self) -> CarriedCode | None:
        """The user's own estimator or `Family`. A shipped model has none."""
        return self._code

    @property
    def on_gpu(self) -> bool:
        """Whether its fits use GPUs in the run whose `roster` gave it."""
        return self._on_gpu

    def why_not_on_gpu(self, config: Ml4Config) -> str | None:
        """Say what keeps the spec's fits on CPUs, if anything, under `execution.device=cuda`."""
        if not self.cuda:
            return "it has no GPU mode"
        if config.roster.monotone_constraints and not self.gpu.monotone:
            return "it has no monotone constraints on a GPU"
        if (config.quantiles or config.problem_type == "quantile") and not self.gpu.quantiles:
            return "it has no quantiles on a GPU"
        lacking = [name for name in self.fixed | self.parameters if name in self.gpu.lacks]
        return f"it has no {lacking[0]} on a GPU" if lacking else None

    @property
    def has_space(self) -> bool:
        return any(parameter.domain for parameter in self.parameters.values())

    @property
    def study_name(self) -> str:
        return f"hpo_{self.name.lower().replace(':', '_')}"

    def trials(self, configured: int) -> int:
        """Return the spec's number of trials, given `hpo.num_trials`."""
        reduced = max(MIN_REDUCED_TRIALS, round(configured * self.trial_multiplier))
        return min(configured, reduced)

    def model_class(self) -> Any:
        if self.code:
            return resolve_name("ml4ray.models.own:own_class")(self.code, self.frame)
        return resolve_name(self.model)


@cache
def _documents() -> dict[str, dict[str, Any]]:
    found = (file for file in files("ml4ray.spaces").iterdir() if file.name.endswith(".yaml"))
    return {f.name.removesuffix(".yaml"): parse_yaml(f.read_bytes(), f.name) for f in found}


def _changed(document: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Lay changes over a spec. A parameter is replaced whole, in its place; null removes it."""
    result = merged(document, changes)
    for block in ("fixed", "parameters"):
        if isinstance(changes.get(block), Mapping):
            both = {**document.get(block, {}), **changes[block]}
            result[block] = {name: entry for name, entry in both.items() if entry is not None}
    return result


def _assembled(stem: str) -> dict[str, Any]:
    own = dict(_documents()[stem])
    document: dict[str, Any] = {}
    for parent in own.pop("extends", []):
        document = _changed(document, _assembled(parent))
    return _changed(document, own)


def _stems() -> dict[str, str]:
    return {doc["name"]: stem for stem, doc in sorted(_documents().items()) if "name" in doc}


def spec_names() -> list[str]:
    return list(_stems())


def _is_own(name: str, changes: Mapping[str, Any]) -> bool:
    """Return whether `changes` define a new spec, and do not change a shipped one."""
    is_new = _ALIASES.get(name, name) not in _stems()
    return "estimator" in changes or (is_new and "model" in changes)


def _canonical(name: str, spaces: Mapping[str, Mapping[str, Any]]) -> str:
    """Return a spec's full name. `spaces` is `hpo.spaces`, which may define new ones."""
    own = [each for each, changes in spaces.items() if _is_own(each, changes)]
    if name in own or (name := _ALIASES.get(name, name)) in _stems():
        return name
    for key in spaces.get(name, ()):
        if difflib.get_close_matches(str(key), _SOURCES):
            raise unknown(f"key in hpo.spaces.{name}:", key, _SOURCES)
    error = unknown("spec", name, [*_stems(), *own])
    raise InputError(f"{error} A model of your own needs hpo.spaces.{name}.estimator.")


def _shipped_names() -> set[str]:
    titles = (document["title"] for document in _documents().values() if "title" in document)
    return {*_stems(), *_ALIASES, *titles}


def _users_first(document: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return a user's changes, such that no shipped parameter overrides them."""
    result, shipped = dict(changes), document.get("parameters", {})
    for block in ("fixed", "parameters"):
        if isinstance(changes.get(block), Mapping):
            result[block] = {
                # What the shipped space only derives others from is never the model's parameter.
                name: {"auxiliary": True, **entry}
                if isinstance(entry, Mapping) and shipped.get(name, {}).get("auxiliary")
                else entry
                for name, entry in changes[block].items()
            }
    fixed, searched = result.get("fixed"), result.get("parameters", {})
    if isinstance(fixed, Mapping) and isinstance(searched, Mapping):
        replaced = [name for name, entry in fixed.items() if entry is not None and name in shipped]
        result["parameters"] = dict.fromkeys(replaced) | dict(searched)
    return result


def load_spec(name: str, changes: Mapping[str, Any] | None = None, *, gpu: bool = False) -> Spec:
    """Return a shipped spec with a user's changes, or the new spec that they define.

    `replace: true` drops the shipped parameters. One under `fixed` is no longer searched, unless
    the user also lists it under `parameters`. `gpu` asks for the space that it has on a GPU.
    """
    changes = dict(changes or {})
    name = _canonical(name, {name: changes})
    if _is_own(name, changes):
        return _own_spec(name, changes)
    document = _assembled(_stems()[name])
    replaces_model = changes.get("model", document["model"]) != document["model"]
    if gpu:
        document = _changed(document, document.get("gpu", {}).get("changes", {}))
    if changes.pop("replace", False):
        document.update(parameters={}, warm_starts=[], screening=None)
    # A screen would override what the user asks for.
    asked = {name for block in ("fixed", "parameters") for name in changes.get(block) or ()}
    if asked & (document.get("screening") or {}).get("cheap", {}).keys():
        document["screening"] = None
    document = _changed(document, _users_first(document, changes))
    if replaces_model and not document.get("extra"):  # an extra's class is AutoGluon's, no Family
        return _with_code(document | {"cuda": changes.get("cuda", False)}, "model")
    if own_only := [key for key in ("frame", "raw_label") if key in changes]:
        raise InputError(f"hpo.spaces.{name}.{own_only[0]} is only for a model of your own.")
    return Spec.from_dict(document, where=f"hpo.spaces.{name}.")


def _own_spec(name: str, given: Mapping[str, Any]) -> Spec:
    from ml4ray.config.own_specs import ESTIMATOR_MODEL, check_name

    check_name(name, sorted(_shipped_names()))
    if all(key in given for key in _SOURCES):
        raise InputError(f"hpo.spaces.{name} has both `estimator` and `model`. Give one of them.")
    seeded = {"ag.seed": {"derive": "seed"}}
    usual = {"title": name, "summary": "A model of your own.", "fixed": seeded}
    document = _changed({**usual, "model": ESTIMATOR_MODEL}, {**given, "name": name})
    spec = _with_code(document, "estimator" if "estimator" in given else "model")
    check_name(spec.title, sorted(_shipped_names()))
    return spec


def _with_code(document: Mapping[str, Any], key: str) -> Spec:
    """Import the user's code that a spec has under `key`, and complete the spec from it."""
    from ml4ray.config.own_specs import examined
    from ml4ray.host.own_code import path_of

    name, source = document["name"], document[key]
    where = f"hpo.spaces.{name}."
    given = Spec.from_dict({**document, key: path_of(source)}, where).model_dump(exclude_unset=True)
    code, fields = examined(name, key, source, given)
    fields |= {**document, key: path_of(source)}
    if fields.get("frame"):
        fields["raw_label"] = True
    spec = Spec.from_dict(fields, where)
    spec._code = code
    return spec


def own_libraries(specs: Iterable[Spec]) -> set[str]:
    """Return the installed packages that the users' own models among `specs` use."""
    return {library for spec in specs if spec.code for library in spec.code.libraries}


def roster(config: Ml4Config) -> list[Spec]:
    """Return the specs that a config asks for, each once. This imports the user's own models.

    Those come last, so that where time is short it goes first to models that can stop on time.
    """
    specs = [_on_device(name, changes, config) for name, changes in _asked(config).items()]
    own = [spec for spec in specs if spec.name not in _stems()]
    if own:
        _check_own_specs(own, specs, config.hpo.provider)
    return [spec for spec in specs if spec.name in _stems()] + own


def _on_device(name: str, changes: Mapping[str, Any] | None, config: Ml4Config) -> Spec:
    """Return a spec as it is on a GPU, if the config asks for that and the spec allows it."""
    if config.execution.device == "cuda":
        spec = load_spec(name, changes, gpu=True)
        spec._on_gpu = not spec.why_not_on_gpu(config)
        if spec.on_gpu:
            return spec
    return load_spec(name, changes)


def cpu_reasons(config: Ml4Config) -> dict[str, str]:
    """Return why each spec that stays on CPUs under `execution.device=cuda` does so."""
    specs = (load_spec(name, changes, gpu=True) for name, changes in _asked(config).items())
    return {spec.name: why for spec in specs if (why := spec.why_not_on_gpu(config))}


def _asked(config: Ml4Config) -> dict[str, Mapping[str, Any] | None]:
    """Return the full name of each spec of the roster, with the user's changes to it."""
    spaces, kind = config.hpo.spaces, config.roster.regulated_kind
    changes = {_canonical(name, spaces): change for name, change in spaces.items()}
    names = (_canonical(name, spaces) for name in ([kind] if kind else config.roster.models))
    return {name: changes.get(name) for name in names}


def _check_own_specs(own: list[Spec], specs: list[Spec], provider: str) -> None:
    from ml4ray.config.own_specs import check_name

    if provider == "autogluon":
        raise InputError(
            f"hpo.provider=autogluon knows only AutoGluon's spaces, and not that of {own[0].name}. "
            "Use ml4_optuna or none."
        )
    for spec in own:
        others = [name for each in specs if each is not spec for name in (each.name, each.title)]
        check_name(spec.name, others)
        check_name(spec.title, others)
