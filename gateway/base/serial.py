"""Dataclasses to and from the JSON that the store holds."""

import json
from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import PydanticSerializationError

T = TypeVar("T")


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def dump(value: object) -> str:
    kind: type = type(value)
    try:
        return _adapter(kind).dump_json(value, exclude_defaults=True).decode()
    except PydanticSerializationError:
        plain = _adapter(kind).dump_python(value, exclude_defaults=True)
        return well_formed(json.dumps(plain, ensure_ascii=False, default=str))


def load(kind: type[T], text: str) -> T:
    key: type = kind
    value: T = _adapter(key).validate_json(text)
    return value


def explain(error: ValidationError) -> str:
    """What is wrong with a caller's arguments, without repeating them."""
    problems = error.errors(include_input=False, include_url=False)[:10]
    return "; ".join(f"{'.'.join(map(str, p['loc'])) or 'input'}: {p['msg']}" for p in problems)


def well_formed(text: str) -> str:
    """JSON can spell half a surrogate pair, which neither SQLite nor a platform accepts."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
