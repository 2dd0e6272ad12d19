"""Events for the gateway's own observers, after the commit. All but the first are also effects."""

from collections.abc import Sequence
from dataclasses import dataclass

from gateway.contract.agent_events import LastingRule, Usage
from gateway.contract.messages import Sender


@dataclass(frozen=True, slots=True)
class Stepped:
    """Something happened in a session, if only a few more words of its draft."""

    session: str
    streamed: str


@dataclass(frozen=True, slots=True)
class Settled:
    """These items of the inbox have had their answer or their error."""

    keys: Sequence[str]
    outcome: str
    answer: str


@dataclass(frozen=True, slots=True)
class TurnFinished:
    outcome: str
    seconds: float
    usage: Usage
    requester: Sender | None


@dataclass(frozen=True, slots=True)
class RuleSaved:
    """For the agent and the project of the session whose step this is."""

    rule: LastingRule
    by: str  #: The admin's name.
