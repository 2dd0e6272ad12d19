"""Undoing a turn. `undoer` does it, for `command` in a chat and for `operations` over HTTP."""

from gateway.api import Extension, Gateway
from gateway.builtin.commands.undo.command import UndoCommand
from gateway.builtin.commands.undo.operations import UndoOperations
from gateway.builtin.commands.undo.undoer import Undoer


class UndoExtension(Extension):
    def __init__(self, gateway: Gateway) -> None:
        undoer, sessions = Undoer(gateway), gateway.session_manager
        self.commands = [UndoCommand(undoer, sessions).command]
        self.operations = UndoOperations(undoer, sessions).operations
