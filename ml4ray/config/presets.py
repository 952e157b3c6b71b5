"""Presets, config files and `--set` values, laid over each other in that order."""

from collections.abc import Iterable, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

from ml4ray.config.section import merged, parse_yaml
from ml4ray.errors import InputError, unknown

DEFAULT = "tuned_ensemble"


def _texts() -> dict[str, str]:
    found = (file for file in files("ml4ray.configs").iterdir() if file.name.endswith(".yaml"))
    return {file.name.removesuffix(".yaml"): file.read_text("utf-8") for file in found}


def summaries() -> dict[str, str]:
    """Return each preset's name and what its file's first line says of it."""
    return {name: text.splitlines()[0].lstrip("# ") for name, text in sorted(_texts().items())}


def values(name: str) -> dict[str, Any]:
    """Return a preset's settings, as its file has them."""
    texts = _texts()
    if name not in texts:
        raise unknown("preset", name, sorted(texts))
    return parse_yaml(texts[name], name)


def resolve(preset: str | None, file: Path | None, settings: Iterable[str]) -> dict[str, Any]:
    """Return the settings of a command line. A config file may name its own `preset`."""
    written = read_file(file) if file else {"preset": DEFAULT}
    named = written.pop("preset", None)
    base = preset or named
    return with_settings(merged(values(base) if base else {}, written), settings)


def read_file(file: Path) -> dict[str, Any]:
    try:
        written = parse_yaml(file.read_bytes(), str(file)) or {}
    except OSError as error:
        raise InputError(f"Cannot read the config file {file}: {error.strerror}.") from None
    if not isinstance(written, dict):
        raise InputError(f"{file} must hold keys and values, such as 'hpo: {{num_trials: 20}}'.")
    return written


def with_settings(base: dict[str, Any], settings: Iterable[str]) -> dict[str, Any]:
    """Lay KEY=VALUE pairs over `base`. Keys are dotted and values are YAML."""
    for setting in settings:
        key, equals, text = setting.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, such as hpo.num_trials=20; got {setting!r}.")
        value = parse_yaml(text, f"The value of {key}")
        for part in reversed(key.strip().split(".")):
            value = {part: value}
        base = merged(base, value)
    return base


def is_recipe(config: Any) -> bool:
    """Whether settings describe a search of one estimator, and not a run of the roster."""
    return isinstance(config, Mapping) and bool({"modeling", "preprocessing"} & config.keys())
