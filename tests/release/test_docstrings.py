"""Every public name says what it is for, and uses only types that are public too."""

import ast
import inspect
import sys
import textwrap
import typing
from functools import cached_property
from zoneinfo import ZoneInfo

import aiohttp
import pytest
from markdown_it.token import Token

from gateway import api, testing

pytestmark = pytest.mark.parametrize("package", [api, testing], ids=["api", "testing"])

#: These are passed only to constructors that the gateway itself calls.
PRIVATE_TYPES = {"Link", "ChatPlatform"}
#: Too slow to import for an annotation's sake.
IMPORTED_LATE = {"aiohttp": aiohttp, "Token": Token, "ZoneInfo": ZoneInfo}


def is_ours(thing):
    return getattr(thing, "__module__", "").partition(".")[0] == "gateway"


def has_docstring(definition):
    """Read from the source, because `dataclass` and `Enum` make a `__doc__` up."""
    return bool(
        ast.get_docstring(ast.parse(textwrap.dedent(inspect.getsource(definition))).body[0])
    )


def is_explained(name, value):
    """An alias or a constant has a `#:` comment above or beside it, or a string below it."""
    for module in [m for path, m in sys.modules.items() if path.startswith("gateway.")]:
        if vars(module).get(name) is not value:
            continue
        source = inspect.getsource(module)
        lines, body = source.splitlines(), ast.parse(source).body
        for node, following in zip(body, [*body[1:], None], strict=True):
            targets = getattr(node, "targets", None) or [getattr(node, "target", None)]
            if any(getattr(target, "id", None) == name for target in targets):
                above, beside = lines[node.lineno - 2], lines[node.lineno - 1]
                below = isinstance(following, ast.Expr) and isinstance(
                    following.value, ast.Constant
                )
                return above.startswith("#:") or "#:" in beside or below
    return False


def methods(kind):
    """The public methods and properties, and the constructor, each with its function."""
    for name in {name for base in filter(is_ours, kind.__mro__) for name in vars(base)}:
        member = inspect.getattr_static(kind, name)
        if isinstance(member, property | cached_property):
            function = member.fget if isinstance(member, property) else member.func
        else:
            function = getattr(member, "__func__", member)
        public = name == "__init__" or not name.startswith("_")
        if public and inspect.isfunction(function) and is_ours(function):
            yield name, function


def undocumented_members(kind):
    """An override may leave the telling to the method that it overrides."""
    for name, _ in methods(kind):
        if name != "__init__" and not inspect.getdoc(getattr(kind, name)):
            yield name


def exports(package):
    """Each name with its value, and those of the modules among them."""
    for name in package.__all__:
        yield name, (value := getattr(package, name))
        if inspect.ismodule(value):
            yield from exports(value)


def undocumented(package):
    for name, value in exports(package):
        defined = (inspect.isclass(value) or inspect.isfunction(value)) and is_ours(value)
        if inspect.ismodule(value):
            documented = value.__doc__
        else:
            documented = has_docstring(value) if defined else is_explained(name, value)
        if not documented:
            yield name
        if defined and inspect.isclass(value):
            yield from (f"{name}.{member}" for member in undocumented_members(value))


def annotations(value):
    """Those of a function, or of a class's public fields and methods. An alias is its own."""
    if not (inspect.isclass(value) or inspect.isfunction(value)):
        yield value
        return
    hints = typing.get_type_hints(value, localns=IMPORTED_LATE)
    yield from (hint for name, hint in hints.items() if name[0] != "_")
    if inspect.isclass(value):
        for _, function in methods(value):
            yield from annotations(function)


def classes_in(hint):
    if inspect.isclass(kind := typing.get_origin(hint) or hint) and is_ours(kind):
        yield kind
    for argument in hint if isinstance(hint, list) else typing.get_args(hint):
        yield from classes_in(argument)


def test_every_name_and_public_member_has_a_docstring(package):
    missing = sorted(undocumented(package))
    assert not missing, " ".join(missing)


def test_every_type_in_a_public_signature_is_exported(package):
    exported = [value for source in (api, testing) for _, value in exports(source)]
    hints = [hint for _, value in exports(package) for hint in annotations(value)]
    private = {kind.__name__ for hint in hints for kind in classes_in(hint) if kind not in exported}
    assert private - PRIVATE_TYPES == set()
