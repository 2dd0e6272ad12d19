"""Instances of every stored class, as the installed release stores them.

A real run leaves out each field that has its default. So for each class this gives:

- `full`, in which no field at any depth has its default;
- `bare`, which has only what is required, and `bare_means`, the same with the defaults spelt out;
- `choices`: every value of each `Literal`, with its path in `full`.
"""

import dataclasses
import itertools
import json
import types
import typing

from gateway.api import Incoming, Press
from tests.release.private import STORED, dump, dump_with_defaults

CLASSES = STORED | {"inbox.message": Incoming, "inbox.press": Press}


def default_of(field):
    has_factory = field.default_factory is not dataclasses.MISSING
    return field.default_factory() if has_factory else field.default


def holds_a_class(kind):
    return dataclasses.is_dataclass(kind) or any(map(holds_a_class, typing.get_args(kind)))


class Builder:
    """Each text and number is different, so that values which change places are noticed."""

    def __init__(self, *, full, choose=None):
        self._full, self._choose, self._numbers = full, choose, itertools.count(1)
        #: The values of each `Literal` met, in order.
        self.literals = []

    def build(self, kind, name, default=None):
        origin, arguments = typing.get_origin(kind), typing.get_args(kind)
        if dataclasses.is_dataclass(kind):
            return self._instance(kind)
        if origin in (typing.Union, types.UnionType):
            return self.build(arguments[0], name, default)
        if origin is typing.Literal:
            self.literals.append(arguments)
            if self._choose == len(self.literals) - 1:
                return next(value for value in reversed(arguments) if value != default)
            return next(value for value in arguments if value != default)
        if origin is dict:
            return {f"{name}-key": self.build(arguments[1], name)}
        if origin in (list, tuple):
            return origin(self.build(item, name) for item in arguments if item is not ...)
        if kind is bool:
            return not default
        number = next(self._numbers)
        return {int: number, float: number + 0.5}.get(kind, f"{name}-{number}")

    def _instance(self, kind):
        hints, values = typing.get_type_hints(kind), {}
        for field in dataclasses.fields(kind):
            default = default_of(field)
            if self._full or default is dataclasses.MISSING or holds_a_class(hints[field.name]):
                values[field.name] = self.build(hints[field.name], field.name, default)
                assert values[field.name] != default, field
        return kind(**values)


def differences(one, other, path=()):
    if isinstance(one, dict | list):
        for key in one if isinstance(one, dict) else range(len(one)):
            yield from differences(one[key], other[key], (*path, key))
    elif one != other:
        yield path


def examples_of(kind):
    builder = Builder(full=True)
    full = json.loads(dump(builder.build(kind, "")))
    bare, choices = Builder(full=False).build(kind, ""), []
    for number, values in enumerate(builder.literals):
        other = json.loads(dump(Builder(full=True, choose=number).build(kind, "")))
        [path] = differences(full, other)
        choices.append({"path": path, "values": values})
    return {
        "full": full,
        "bare": json.loads(dump(bare)),
        "bare_means": json.loads(dump_with_defaults(bare)),
        "choices": choices,
    }


def at_their_default(value):
    """The fields, at any depth of an object's attributes, that have their default."""
    if dataclasses.is_dataclass(value):
        fields = dataclasses.fields(value)
        yield from (f.name for f in fields if getattr(value, f.name) == default_of(f))
    for part in getattr(value, "__dict__", {}).values():
        if dataclasses.is_dataclass(part):
            yield from at_their_default(part)
