"""Every name of `gateway.api` says what it is for."""

import ast
import inspect
import sys
import textwrap
from functools import cached_property

from gateway import api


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


def undocumented_members(kind):
    """An override may leave the telling to the method that it overrides."""
    for name in {name for base in filter(is_ours, kind.__mro__) for name in vars(base)}:
        member = inspect.getattr_static(kind, name)
        if isinstance(member, property | cached_property):
            function = member.fget if isinstance(member, property) else member.func
        else:
            function = getattr(member, "__func__", member)
        public = inspect.isfunction(function) and is_ours(function) and not name.startswith("_")
        if public and not inspect.getdoc(getattr(kind, name)):
            yield name


def undocumented():
    for name in api.__all__:
        value = getattr(api, name)
        defined = (inspect.isclass(value) or inspect.isfunction(value)) and is_ours(value)
        if not (has_docstring(value) if defined else is_explained(name, value)):
            yield name
        if defined and inspect.isclass(value):
            yield from (f"{name}.{member}" for member in undocumented_members(value))


def test_every_name_and_public_member_has_a_docstring():
    missing = sorted(undocumented())
    assert not missing, " ".join(missing)
