"""/sh: a shell command in the session's workspace, with no turn."""

from gateway.builtin.commands.shell.command import ShellCommand

__all__ = ["ShellCommand"]
