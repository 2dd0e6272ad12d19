"""The built-in chat commands. Like a plugin, they import only `gateway.api`."""

from gateway.builtin.commands.diff import DiffCommand, DiffOperation
from gateway.builtin.commands.file import FileCommand
from gateway.builtin.commands.general import GeneralCommands
from gateway.builtin.commands.help import HelpCommands
from gateway.builtin.commands.rules import RulesCommand
from gateway.builtin.commands.sessions import SessionCommands
from gateway.builtin.commands.settings import SettingCommands
from gateway.builtin.commands.shell import ShellCommand
from gateway.builtin.commands.status import StatusCommands
from gateway.builtin.commands.steps import StepsCommand
from gateway.builtin.commands.turns import TurnCommands
from gateway.builtin.commands.undo import UndoExtension

#: In the order of /help.
COMMANDS = (
    SessionCommands,
    TurnCommands,
    SettingCommands,
    RulesCommand,
    StepsCommand,
    DiffCommand,
    DiffOperation,
    UndoExtension,
    FileCommand,
    ShellCommand,
    StatusCommands,
    HelpCommands,
    GeneralCommands,
)
