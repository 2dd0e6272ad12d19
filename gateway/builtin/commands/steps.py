"""/steps."""

import textwrap
from collections.abc import Sequence

from gateway.api import (
    Command,
    CommandCall,
    Extension,
    Gateway,
    MemoryFile,
    Reply,
    TurnStep,
    UserError,
    code,
    code_block,
    escape,
    format_count,
    previews,
    shorten,
)
from gateway.builtin.commands.buttons import session_of

_SHOWN_INLINE = 3500
_MARKS = {"ok": "✓", "failed": "✗", "unfinished": "…"}
_LINES_SHOWN = {"ok": 2, "failed": 6, "unfinished": 2}
_LINE_LIMIT = 120
_REMARK_LIMIT = 600


class StepsCommand(Extension):
    def __init__(self, gateway: Gateway) -> None:
        self._sessions = gateway.session_manager
        description = "The last turn's remarks and tool calls"
        self.commands = [Command("steps", description, self.steps, read_only=True)]

    async def steps(self, call: CommandCall) -> Reply | str:
        match call.text.split():
            case []:
                session = await session_of(self._sessions, call)
                if not (turn := next(iter(await session.turns(1)), None)):
                    return "No turn of this session has called a tool yet."
            case [session_id, turn_id] if turn_id.isdecimal() and len(turn_id) < 10:
                session = await session_of(self._sessions, call, session_id)
                turn = await session.turn(int(turn_id))
            case _:
                raise UserError("/steps takes no arguments. Each receipt has its turn's Steps.")
        if not (steps := await session.steps(turn.id)):
            ended = "No steps of that turn are kept."
            return ended if turn.ended_at else "That turn has finished no step."
        title = format_count(sum(step.tool is not None for step in steps), "step")
        title = f"**{title}{'' if turn.ended_at else ' so far'}**"
        whole = MemoryFile("steps.txt", "\n".join(map(_in_full, steps)))
        shown = "\n".join([title, *map(_briefly, steps)])
        if len(shown) <= _SHOWN_INLINE:
            files = (whole,) if any(map(_is_cut, steps)) else ()
            return Reply(shown, files=files, session=session.id)
        shown = f"{title}: all are in the file.\n{_most_important(steps)}"
        return Reply(shown, files=(whole,), session=session.id)


def _most_important(steps: Sequence[TurnStep]) -> str:
    """The latest remarks that fit, and then the latest failures, in the order of the turn."""
    notable = [n for n, step in enumerate(steps) if not step.tool or step.outcome != "ok"]
    room, shown = _SHOWN_INLINE, {}
    for number in sorted(notable, key=lambda n: (steps[n].tool is not None, -n)):
        if len(text := _briefly(steps[number])) < room:
            room, shown[number] = room - len(text) - 1, text
    return "\n".join(shown[number] for number in sorted(shown))


def _briefly(step: TurnStep) -> str:
    if not step.tool:
        return f"\n💬 {escape(previews.one_line(step.text, _REMARK_LIMIT))}\n"
    summary = f" {code(shorten(step.text, _LINE_LIMIT))}" if step.text else ""
    line = f"{_MARKS[step.outcome]} {escape(step.tool)}{summary}{_ending(step)}"
    last = step.output.splitlines()[-_LINES_SHOWN[step.outcome] :]
    output = "\n".join(shorten(line, _LINE_LIMIT) for line in last)
    return f"{line}\n{code_block(output)}" if output.strip() else line


def _is_cut(step: TurnStep) -> bool:
    """Whether `_briefly` leaves out something that a person is likely to miss."""
    if not step.tool:
        return len(step.text) > _REMARK_LIMIT
    return step.outcome == "failed" and len(step.output.splitlines()) > _LINES_SHOWN["failed"]


def _in_full(step: TurnStep) -> str:
    if not step.tool:
        return f"\n{step.text}\n"
    line = f"[{step.outcome}] {step.tool} {step.text}{_ending(step)}"
    return f"{line}\n{textwrap.indent(step.output, '    ')}".rstrip()


def _ending(step: TurnStep) -> str:
    if step.exit_code is not None:
        return f" · exit {step.exit_code}"
    return " · not finished" if step.outcome == "unfinished" else ""
