"""What is kept of a turn, so that a person can review it and undo it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from gateway.base.serial import stored


@stored(
    "id session workspace started_at ended_at before after problem caveats files edited_since"
    " requester"
)
@dataclass(frozen=True, slots=True, kw_only=True)
class TurnRecord:
    """A turn that called tools, or that changed files all the same. It is kept for 30 days."""

    id: int  #: Counts up within the session.
    session: str
    workspace: Path
    started_at: float
    ended_at: float | None = None  #: None while the turn runs.
    #: Ids of `Checkpoints`. Where one is None for a turn that has ended, `problem` says why.
    before: str | None = None
    after: str | None = None
    problem: str = ""  #: A sentence of plain text.
    #: Sentences of plain text: why the checkpoints may differ by more or less than the turn's work.
    caveats: tuple[str, ...] = ()
    files: int = 0  #: How many files differ between the checkpoints.
    #: Those of them that were written after the turn had ended, but before `after` was taken.
    edited_since: tuple[str, ...] = ()
    requester: str | None = None  #: The id of the person who asked for the turn.


@stored("text tool outcome exit_code output")
@dataclass(frozen=True, slots=True, kw_only=True)
class TurnStep:
    """A tool call, or a remark that the agent made on the way to its answer."""

    text: str  #: The call's summary in plain text, or the remark in Markdown.
    tool: str | None = None  #: None for a remark.
    outcome: Literal["ok", "failed", "unfinished"] = "ok"
    exit_code: int | None = None
    output: str = ""  #: The end of what the call printed.
