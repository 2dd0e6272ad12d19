"""`[agents.NAME]` for a terminal program."""

from typing import Annotated

from pydantic import Field

from gateway.api import AgentSettings, Duration


class PtySettings(AgentSettings):
    command: Annotated[tuple[str, ...], Field(min_length=1)]
    #: How long the screen must be still before the chat gets it.
    settle: Annotated[Duration, Field(ge=0.05, le=60)] = 1.0
    #: How long a screen may keep changing before the chat gets it as it is.
    answer_within: Duration = 30.0
