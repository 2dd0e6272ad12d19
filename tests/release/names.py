"""The public names that can be read off the installed code, as one fact a line.

A later release may add facts. It may not lose one, or add a `requires` to a name that was there.
"""

import dataclasses
import enum
import importlib
import inspect
import re
import subprocess
import sys
import typing
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

import click
from pydantic import BaseModel

from tests.release import private


def python():
    for path in ("gateway.api", "gateway.testing"):
        module = importlib.import_module(path)
        for name in module.__all__:
            yield from python_facts(f"{path}.{name}", getattr(module, name))
    conformance = importlib.import_module("gateway.testing.conformance")
    yield from python_facts("gateway.testing.conformance.Conformance", conformance.Conformance)
    channels = importlib.import_module("gateway.testing.channel_conformance")
    for name in channels.__all__:
        yield from python_facts(f"{channels.__name__}.{name}", getattr(channels, name))


def parameters(name, function):
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return
    if inspect.iscoroutinefunction(function):
        yield f"{name} is async"
    for position, p in enumerate(signature.parameters.values()):
        if p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD):
            yield f"{name} takes {p.kind.name}"
            continue
        yield f"{name} takes {p.name}"
        if p.kind is not p.KEYWORD_ONLY:
            yield f"{name} takes {p.name} at {position}"
        if p.default is p.empty:
            yield f"{name} requires {p.name}"


def python_facts(name, thing):
    yield f"{name} exists"
    if typing.get_origin(thing) is typing.Literal:
        yield from (f"{name} may be {value!r}" for value in typing.get_args(thing))
    if inspect.isfunction(thing):
        yield from parameters(name, thing)
    if not inspect.isclass(thing):
        return
    if issubclass(thing, enum.Enum):
        yield from (f"{name}.{member} exists" for member in thing.__members__)
        yield from (f"{name}.{member.name} is {member.value!r}" for member in thing)
        return
    if issubclass(thing, BaseModel):
        thing.model_rebuild()  # Until it is built, its signature is not its own.
        yield from (f"{name}.{field} exists" for field in thing.model_fields)
    if typing.Protocol not in thing.__bases__:
        yield from parameters(name, thing)
    yield from (f"{name} requires {m}" for m in getattr(thing, "__abstractmethods__", ()))
    if dataclasses.is_dataclass(thing):
        yield from (f"{name}.{field.name} exists" for field in dataclasses.fields(thing))
    for base in thing.__mro__:
        if base.__module__.startswith("gateway"):
            for member in vars(base):
                if not member.startswith(("_", "model_", "test_")):
                    value = getattr(thing, member, None)
                    yield f"{name}.{member} exists"
                    if inspect.isfunction(value):
                        yield from parameters(f"{name}.{member}", value)


def hooks():
    for name, function in vars(private.hookspecs).items():
        if hasattr(function, "gateway_spec"):
            yield f"{name} exists"
            yield from (f"{name} gives {given}" for given in inspect.signature(function).parameters)


def command_line():
    yield from command_facts("gateway", private.cli)
    command = [sys.executable, "-m", "gateway.host", "--help"]
    for flag in re.findall(r"--[a-z-]+[a-z]", subprocess.check_output(command, text=True)):
        yield f"python -m gateway.host takes {flag}"


def command_facts(name, command):
    yield f"{name} exists"
    arguments = [p for p in command.params if isinstance(p, click.Argument)]
    for parameter in command.params:
        if parameter in arguments:
            spellings = [f"argument {arguments.index(parameter) + 1}"]
        else:
            spellings = parameter.opts + parameter.secondary_opts
        suffix = "" if parameter in arguments or parameter.is_flag else " VALUE"
        yield from (f"{name} takes {spelling}{suffix}" for spelling in spellings)
        for choice in getattr(parameter.type, "choices", ()):
            yield f"{name} takes {spellings[0]} {choice}"
        if parameter.required:
            yield f"{name} requires {spellings[0]}"
    if isinstance(command, click.Group):
        context = click.Context(command)
        for child in command.list_commands(context):
            yield from command_facts(f"{name} {child}", command.get_command(context, child))


def registered(hook):
    """Each plugin's name, with its answer to a hook that takes no arguments."""
    for entry in entry_points(group="gateway"):
        if implementation := getattr(entry.load(), hook, None):
            yield entry.name, implementation()


def backends():
    return {b.name: b for _, found in registered("register_backends") for b in found}


def config():
    tables = {"config": private.Settings}
    tables |= {f"agents[{name}]": backend.settings for name, backend in backends().items()}
    for _, kinds in registered("register_channels"):
        tables |= {f"channels[{kind.name}]": kind.settings for kind in kinds}
        yield from (f"{kind.token_variable} is read" for kind in kinds if kind.token_variable)
    tables |= {f"plugins.{name}": model for name, model in registered("register_settings")}
    yield from (f"plugins.{entry.name} exists" for entry in entry_points(group="gateway"))
    for name, model in tables.items():
        yield from schema_facts(name, model.model_json_schema())


def schema_facts(name, schema, definitions=None):
    """What a JSON schema accepts."""
    definitions = definitions or schema.get("$defs", {})
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    yield f"{name} exists"
    yield from (f"{name} may be {value!r}" for value in schema.get("enum", ()))
    yield from (f"{name} requires {key}" for key in schema.get("required", ()))
    inner = [(f"{name}.{key}", value) for key, value in schema.get("properties", {}).items()]
    inner += [(name, option) for option in schema.get("anyOf", ())]
    inner += [(name, schema.get("items")), (f"{name}.*", schema.get("additionalProperties"))]
    for inner_name, inner_schema in inner:
        if isinstance(inner_schema, dict):
            yield from schema_facts(inner_name, inner_schema, definitions)


def modules():
    """What runs as `python -m`. A process of the last release may start these after an upgrade."""
    for package in ("gateway", *(entry.module for entry in entry_points(group="gateway"))):
        folder = Path(find_spec(package).origin).parent
        for file in folder.rglob("*.py"):
            if file.name == "__main__.py" or '__name__ == "__main__"' in file.read_text():
                name = ".".join(file.relative_to(folder.parent).with_suffix("").parts)
                if not name.startswith("gateway.host.services."):  # The host runs these with -c.
                    yield f"python -m {name.removesuffix('.__main__')} exists"


#: By the name of the file that pins each.
SURFACES = {
    "python": python,
    "hooks": hooks,
    "command-line": command_line,
    "config": config,
    "modules": modules,
}
