"""Logging what memory retrieves, and cleaning up each night."""

import asyncio
import contextlib
import logging
import time
from datetime import date, datetime, timedelta
from typing import TypedDict

from pydantic import Field

from gateway.api import (
    Command,
    CommandCall,
    Extension,
    Gateway,
    NotFound,
    Operation,
    Params,
    Reply,
    Retrieved,
    UserError,
    code,
)
from gateway_retrieval_log.log import LogFile
from gateway_retrieval_log.settings import RetrievalSettings

log = logging.getLogger(__name__)

_SHARED = "shared"
_CLEANUP_TIME = timedelta(hours=3)
_CHECK_INTERVAL = 600.0
_MAX_LISTED = 10


class RetrievalJson(TypedDict):
    agent: str
    via: str
    notes: tuple[str, ...]
    at: float


class StaleJson(TypedDict):
    note: str
    used_at: float


class CleanupJson(TypedDict):
    dry_run: bool
    stale: list[StaleJson]


class ListParams(Params):
    agent: str | None = None
    limit: int = Field(20, ge=1, le=1000)


class CleanupParams(Params):
    dry_run: bool = False


class RetrievalLog(Extension):
    observes = (Retrieved,)

    def __init__(self, gateway: Gateway, settings: RetrievalSettings) -> None:
        self._gateway, self._settings = gateway, settings
        self._log = LogFile(gateway.state_dir / "retrievals.jsonl")
        self._cleaned_on: date | None = None
        self.commands = [Command("retrievals", "Which notes are used, and which not", self.command)]
        self.operations = [
            Operation("retrievals.list", "The latest retrievals", ListParams, self.latest),
            Operation(
                "retrievals.cleanup", "Mark unused notes as stale", CleanupParams, self.clean
            ),
        ]
        for name in settings.agents.keys() - gateway.agents.keys():
            log.warning("[plugins.retrieval_log.agents] names %r, which is no agent", name)

    async def observe(self, event: Retrieved) -> None:
        if self._settings.logs(event.agent):
            await asyncio.to_thread(self._log.append, event)

    async def run(self) -> None:
        while True:  # A single long sleep would not count the time that the machine is asleep.
            await asyncio.sleep(_CHECK_INTERVAL)
            await self.clean_if_due(datetime.now())

    async def clean_if_due(self, now: datetime) -> None:
        night = (now - _CLEANUP_TIME).date()
        if night != self._cleaned_on:
            await self.clean(CleanupParams())
            self._cleaned_on = night

    async def latest(self, params: ListParams) -> list[RetrievalJson]:
        events = await asyncio.to_thread(self._log.latest, params.agent, params.limit)
        return [{"agent": e.agent, "via": e.via, "notes": e.notes, "at": e.at} for e in events]

    async def clean(self, params: CleanupParams) -> CleanupJson:
        stale = await self._clean(self._cleanup_by_owner(), params.dry_run)
        return {"dry_run": params.dry_run, "stale": stale}

    async def command(self, call: CommandCall) -> Reply:
        agent = call.session.agent
        if call.text == "stale":
            owners = {
                owner: on
                for owner, on in self._cleanup_by_owner().items()
                if owner in (agent, _SHARED)
            }
            stale = await self._clean(owners, dry_run=True)
            lines = [f"- {code(n['note'])}, last used {_day(n['used_at'])}" for n in stale]
            heading = f"**Stale notes: {len(stale):,}**" if stale else "No note is stale."
            return Reply("\n".join([heading, *lines[:_MAX_LISTED]]))
        if call.text:
            raise UserError("Use /retrievals, or /retrievals stale.")
        events = await asyncio.to_thread(self._log.latest, agent, _MAX_LISTED)
        lines = [f"- {_day(e.at)} {e.via}: {', '.join(map(code, e.notes[:5]))}" for e in events]
        state = "on" if self._settings.logs(agent) else "off"
        heading = f"The retrieval log is {state} for {code(agent)}."
        return Reply("\n".join([heading, *lines]) if lines else f"{heading} It has no entries.")

    def _cleanup_by_owner(self) -> dict[str, bool]:
        """Whether each owner's notes are cleaned up. Shared ones are if any agent has that on."""
        agents, is_on = self._gateway.agents, self._settings.is_on
        shared = any(is_on(agent, "shared", "cleanup") for agent in agents)
        return {agent: is_on(agent, "personal", "cleanup") for agent in agents} | {_SHARED: shared}

    async def _clean(self, owners: dict[str, bool], dry_run: bool) -> list[StaleJson]:
        cutoff = time.time() - self._settings.stale_after
        if not dry_run:
            await asyncio.to_thread(self._log.trim, cutoff)
        common = {
            "retrieved": await asyncio.to_thread(self._log.last_retrieved),
            "dry_run": dry_run,
        }
        stale: list[StaleJson] = []
        with contextlib.suppress(NotFound):  # Memory is switched off, so there are no notes.
            for owner, is_on in owners.items():
                params = {"owner": owner, "cutoff": cutoff if is_on else None, **common}
                stale += await self._gateway.call("memory.mark_stale", params)
        return stale


def _day(moment: float) -> str:
    return date.fromtimestamp(moment).isoformat()
