"""Diffs. `comparison` computes one as data; `message`, `page` and `operation` give it out."""

from gateway.builtin.commands.diff.command import DiffCommand
from gateway.builtin.commands.diff.operation import DiffOperation

__all__ = ["DiffCommand", "DiffOperation"]
