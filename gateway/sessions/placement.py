"""Which machine a session is on. It is chosen once: the files and the transcript are there."""

import time
from dataclasses import replace

from gateway.config.model import Config, LiveConfig
from gateway.machines.machine import Machine
from gateway.machines.machines import Machines
from gateway.sessions.pool import ProcessPool
from gateway.store.sessions import UNPLACED, SessionRecord

#: So long a session that has been placed counts against its machine, before it asks for a slot.
_RESERVED_FOR = 10.0


def first_machine(config: Config, agent: str) -> str | None:
    """What a new session's record says, until `Placement` has looked at it."""
    wanted = config.agents[agent].machine if agent in config.agents else None
    return wanted if wanted is None or wanted in config.machines else UNPLACED


def may_stay(config: Config, record: SessionRecord) -> bool:
    """Whether the config still lets its agent run where it is. Losing a label moves nothing."""
    if record.agent not in config.agents:
        return True
    wanted = first_machine(config, record.agent)
    return record.machine == wanted or (wanted == UNPLACED and record.machine in config.machines)


def may_begin(config: Config, record: SessionRecord) -> bool:
    """Whether its agent may be placed there anew, for which the machine must have the label."""
    return record.machine != UNPLACED and record.agent in config.agents_on(record.machine)


class Placement:
    def __init__(self, config: LiveConfig, machines: Machines, pool: ProcessPool) -> None:
        self._config, self._machines, self._pool = config, machines, pool
        self._reserved: dict[str, tuple[Machine, float]] = {}  # By session, and until when.

    def place(self, record: SessionRecord) -> SessionRecord:
        """A new session stays with the one that it takes after, unless that is of no use."""
        config, status = self._config.current, self._machines.of(record.machine).status
        has_conversation = record.resume_id or record.forked_from
        gone = status == "forgotten" or not may_stay(config, record)
        if not has_conversation and (gone or (status == "unreachable" and not record.workspace)):
            record = replace(record, machine=first_machine(config, record.agent), workspace=None)
        if record.machine == UNPLACED:
            return replace(record, machine=self.choose(record) or UNPLACED)
        return record

    def choose(self, record: SessionRecord) -> str | None:
        """The connected machine with most room, of those that the session's agent may have."""
        now = time.monotonic()
        self._reserved = {
            session: (machine, until)
            for session, (machine, until) in self._reserved.items()
            if until > now and not self._pool.counts(session, machine)
        }
        connected = [m for m in self._machines.for_agent(record.agent) if m.status == "connected"]
        if not (best := max(connected, key=self._room, default=None)):
            return None
        self._reserved[record.id] = best, now + _RESERVED_FOR
        return best.name

    def _room(self, machine: Machine) -> int:
        reserved = sum(other is machine for other, _ in self._reserved.values())
        return machine.max_live - self._pool.load(machine) - reserved
