"""/diff. `comparison` computes a diff as data; `message` and `page` show it."""

from gateway.builtin.commands.diff.command import DiffCommand

__all__ = ["DiffCommand"]
