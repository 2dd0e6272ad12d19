"""Dataclasses to and from the JSON that the store holds."""

import dataclasses
import json
import logging
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from pydantic import ConfigDict, TypeAdapter, ValidationError, with_config
from pydantic_core import PydanticSerializationError

log = logging.getLogger(__name__)

T = TypeVar("T")


def stored(keys: str, **renamed: str) -> Callable[[type[T]], type[T]]:
    """Declare the keys under which a dataclass is stored. Once released, a key never changes.

    `keys` are the fields that are stored under their own names, and `renamed` maps each other
    field to its key. A field that is added or renamed without being declared fails on import.
    """

    def declare(kind: type[T]) -> type[T]:
        assert dataclasses.is_dataclass(kind)
        fields = {field.name for field in dataclasses.fields(kind)}
        if odd := fields ^ {*keys.split(), *renamed}:
            names = ", ".join(sorted(odd))
            raise TypeError(f"{kind.__name__}: its fields and stored keys differ in {names}")
        config = ConfigDict(alias_generator=lambda name: renamed.get(name, name))
        return with_config(config)(kind)

    return declare


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def dump(value: object) -> str:
    """Fields that have their default are left out, so a default is part of the format too."""
    kind: type = type(value)
    try:
        return _adapter(kind).dump_json(value, exclude_defaults=True, by_alias=True).decode()
    except PydanticSerializationError:
        plain = _adapter(kind).dump_python(value, exclude_defaults=True, by_alias=True)
        return well_formed(json.dumps(plain, ensure_ascii=False, default=str))


def load(kind: type[T], text: str) -> T:
    """A key that this release does not know is logged, and the rest is kept."""
    key: type = kind
    try:
        value: T = _adapter(key).validate_json(text, extra="forbid")
    except ValidationError as error:
        value = _adapter(key).validate_json(text)
        log.error("a stored %s has unknown keys: %s", kind.__name__, explain(error))
    return value


def explain(error: ValidationError) -> str:
    """What is wrong with some input, without repeating it."""
    problems = error.errors(include_input=False, include_url=False)[:10]
    return "; ".join(f"{'.'.join(map(str, p['loc'])) or 'input'}: {p['msg']}" for p in problems)


def well_formed(text: str) -> str:
    """JSON can spell half a surrogate pair, which neither SQLite nor a platform accepts."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
