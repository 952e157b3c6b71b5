"""The base of every block of settings: unknown keys and bad values are plain input errors."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from ml4ray.errors import InputError, unknown


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", validate_assignment=True, allow_inf_nan=False)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any], where: str = "") -> Self:
        """Validate nested settings. `where` is put before the keys that a message names."""
        with cls._explained(where):
            return cls.model_validate(values)

    def __setattr__(self, name: str, value: Any) -> None:
        with self._explained(""):
            super().__setattr__(name, value)

    @classmethod
    def dotted_keys(cls) -> Iterator[str]:
        for name, field in cls.model_fields.items():
            yield name
            if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
                yield from (f"{name}.{key}" for key in field.annotation.dotted_keys())

    @classmethod
    @contextmanager
    def _explained(cls, where: str) -> Iterator[None]:
        try:
            yield
        except ValidationError as error:
            first = error.errors()[0]
            key = where + ".".join(str(part) for part in first["loc"])
            if first["type"] in ("extra_forbidden", "no_such_attribute"):
                raise unknown("config key", key, (where + k for k in cls.dotted_keys())) from None
            reason = first["msg"].removeprefix("Value error, ")
            raise InputError(f"{key.rstrip('.')}: {reason}; got {first['input']!r}.") from None


def parse_yaml(text: str | bytes, source: str) -> Any:
    try:
        return yaml.load(text, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    except yaml.YAMLError as error:
        raise InputError(f"{source} is not valid YAML: {' '.join(str(error).split())}") from None


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return `base` with `changes` laid over it, block by block."""
    result = dict(base)
    for key, value in changes.items():
        both_blocks = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        result[key] = merged(base[key], value) if both_blocks else value
    return result
