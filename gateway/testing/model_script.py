"""The steps of a model script, and the record of a request that played one."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class _Gated:
    #: The server sends nothing for this step, not even headers, until the event is set.
    gate: asyncio.Event | None = None


@dataclass(frozen=True)
class Say(_Gated):
    """End the turn with ``text``, streamed in ``chunks`` pieces ``delay`` seconds apart.

    ``hold`` pauses the stream after its first piece until the event is set. With ``thought``, the
    model first reasons in those words.
    """

    text: str
    chunks: int = 1
    delay: float = 0.0
    hold: asyncio.Event | None = None
    thought: str = ""


@dataclass(frozen=True)
class Tool(_Gated):
    """Call one tool, optionally after saying ``text``. One in a namespace is "space.name"."""

    name: str
    input: Mapping[str, Any]
    text: str | None = None


@dataclass(frozen=True)
class Fail(_Gated):
    """Answer with an HTTP error. A retry plays the next step; a final Fail repeats."""

    status: int
    message: str = "scripted failure"
    retry_after: float | None = None


@dataclass(frozen=True)
class Stall(_Gated):
    """Send nothing for ``seconds``, then play the next step on the same request.

    With ``None``, stay silent until the client hangs up; its retry plays the next step.
    """

    seconds: float | None = None


Step = Say | Tool | Fail | Stall


@dataclass
class Call:
    """One model request. Times are ``time.monotonic()`` readings."""

    #: The path of the URL, such as "/v1/messages".
    path: str
    headers: dict[str, str] = field(repr=False)
    #: The request's JSON, in the format of the provider's API.
    body: dict[str, Any] = field(repr=False)
    arrived: float
    #: Names of the tools offered.
    tools: list[str] = field(repr=False)
    #: The newest human text, with whatever envelope the client put around it.
    text: str
    #: Results of the tools called by the previous reply.
    tool_results: list[str]
    #: Model replies between ``text`` and this request.
    position: int
    #: Whether ``text`` is a background task's completion notification.
    notification: bool
    #: The cue that ``text`` matched, if any.
    cue: str | None = None
    #: The step that answers this request.
    step: Step | None = None
    #: When the reply began, and when it was complete.
    first_chunk: float | None = None
    last_chunk: float | None = None
    #: The client hung up before the reply was complete.
    aborted: bool = False
    #: Set once the request is over, however it ended.
    done: asyncio.Event = field(default_factory=asyncio.Event, repr=False)
