"""What the chat is told of a shell command."""

import re
from collections.abc import Callable

from gateway.api import (
    Button,
    Buttons,
    CompletedProcess,
    MemoryFile,
    Reply,
    code_block,
    escape,
    format_duration,
    printable,
    shorten,
)
from gateway.builtin.commands.host_output import was_cut
from gateway.builtin.commands.shell.process import DEADLINE

#: Together, these fit in one message of 2,000 characters.
_COMMAND_SHOWN, _OUTPUT_SHOWN = 300, 1400
_LINES_SHOWN = 30
_COLOURS = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")


def still_running(command_id: str, command: str) -> Reply:
    text = f"Still running. It gets {format_duration(DEADLINE)} at most.\n{_block(command)}"
    return Reply(text, _stop_button(command_id), silent=True)


def no_longer_awaited(command: str) -> Reply:
    """What `still_running` turns into."""
    return Reply(f"This took a while. Its answer is below.\n{_block(command)}", silent=True)


def lost(command_id: str, command: str, cause: str = "The gateway went down") -> Reply:
    text = (
        f"⚠️ {cause} during this command, so its output is lost. It was not run again, "
        f"and may still be running, for {format_duration(DEADLINE)} at most."
    )
    return Reply(f"{text}\n{_block(command)}", _stop_button(command_id))


def failed(command: str, reason: str) -> Reply:
    return Reply(f"⚠️ {escape(reason)}\n{_block(command)}")


def ended(
    command: str,
    done: CompletedProcess,
    seconds: float,
    stopped: bool,
    redact: Callable[[str], str],
) -> Reply:
    """How it ended, and its output: of a long one the end, with all of it as a file."""
    output, whole = done.stdout, "All of it is"
    if was_cut(output):
        # The first line has lost its start, so a secret in it would not be recognised.
        output, whole = output.partition("\n")[2] or output[1024:], "Its last MiB is"
    output = redact(_plain(output))
    heading = _heading(done, seconds, stopped)
    if not output.strip():
        return Reply(f"{heading}, with no output.\n{_block(command)}")
    end = "\n".join(output.rstrip().rsplit("\n", _LINES_SHOWN)[-_LINES_SHOWN:])[-_OUTPUT_SHOWN:]
    if end == output.rstrip():
        return Reply(f"{heading}.\n{_block(command, end)}")
    text = (
        f"{heading}.\n{_block(command, '…', end)}\nThat is the output's end. {whole} in the file."
    )
    return Reply(text, files=(MemoryFile("output.txt", output),))


def _heading(done: CompletedProcess, seconds: float, stopped: bool) -> str:
    took = f" after {format_duration(seconds)}" if seconds >= 2 else ""
    if done.timed_out:
        return f"⚠️ Stopped at the deadline of {format_duration(DEADLINE)}"
    if done.code is None or done.code < 0:
        return f"Stopped{took}" if stopped else f"⚠️ Ended by a signal{took}"
    return f"{'⚠️ ' if done.code else ''}Exit code {done.code}{took}"


def _plain(output: str) -> str:
    """With no colours, and of a line that was redrawn, such as a progress bar, the last state."""
    lines = _COLOURS.sub("", output).split("\n")
    return printable("\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines))


def _block(command: str, *output: str) -> str:
    return code_block("\n".join([f"$ {shorten(command, _COMMAND_SHOWN)}", *output]))


def _stop_button(command_id: str) -> Buttons:
    return ((Button("Stop", f"/stopsh {command_id}"),),)
