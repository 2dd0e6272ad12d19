"""Logging what memory retrieves, and cleaning up each night."""

import asyncio
import logging
import threading
import time
from dataclasses import asdict
from datetime import date, datetime, timedelta
from typing import Any

from pydantic import Field

from gateway.api import (
    Command,
    CommandCall,
    Extension,
    Gateway,
    Operation,
    Params,
    Reply,
    Retrieved,
    UserError,
    code,
)
from gateway_retrieval_log import cleanup
from gateway_retrieval_log.log import Log
from gateway_retrieval_log.settings import RetrievalSettings

log = logging.getLogger(__name__)

_SHARED = "shared"
_NIGHT_BEGINS = timedelta(hours=3)
_LOOK_EVERY = 600.0
_IN_A_CHAT = 10


class Listing(Params):
    agent: str | None = None
    limit: int = Field(20, ge=1, le=1000)


class Cleanup(Params):
    dry_run: bool = False


class RetrievalLog(Extension):
    observes = (Retrieved,)

    def __init__(self, gateway: Gateway, settings: RetrievalSettings) -> None:
        self._gateway, self._settings = gateway, settings
        self._log = Log(gateway.state_dir / "retrievals.jsonl")
        self._cleaning = threading.Lock()
        self._cleaned_on: date | None = None
        self.commands = [Command("retrievals", "Which notes are used, and which not", self.command)]
        self.operations = [
            Operation("retrievals.list", "The latest retrievals", Listing, self.latest),
            Operation("retrievals.cleanup", "Mark unused notes as stale", Cleanup, self.clean),
        ]
        for name in settings.agents.keys() - gateway.agents.keys():
            log.warning("[plugins.retrieval_log.agents] names %r, which is no agent", name)

    async def observe(self, event: Retrieved) -> None:
        if self._settings.logs(event.agent):
            await asyncio.to_thread(self._log.append, event)

    async def run(self) -> None:
        while True:  # A single long sleep would not count the time that the machine is asleep.
            await asyncio.sleep(_LOOK_EVERY)
            await self.clean_if_due(datetime.now())

    async def clean_if_due(self, now: datetime) -> None:
        night = (now - _NIGHT_BEGINS).date()
        if night != self._cleaned_on:
            await self.clean(Cleanup())
            self._cleaned_on = night

    async def latest(self, params: Listing) -> list[dict[str, Any]]:
        events = await asyncio.to_thread(self._log.latest, params.agent, params.limit)
        return list(map(asdict, events))

    async def clean(self, params: Cleanup) -> dict[str, Any]:
        stale = await asyncio.to_thread(self._clean, self._tiers(), params.dry_run)
        return {"dry_run": params.dry_run, "stale": stale}

    async def command(self, call: CommandCall) -> Reply:
        agent = call.session.agent
        if call.text == "stale":
            tiers = {tier: on for tier, on in self._tiers().items() if tier in (agent, _SHARED)}
            stale = await asyncio.to_thread(self._clean, tiers, dry_run=True)
            lines = [f"- {code(n['note'])}, last used {_day(n['used_at'])}" for n in stale]
            heading = f"**Stale notes: {len(stale):,}**" if stale else "No note is stale."
            return Reply("\n".join([heading, *lines[:_IN_A_CHAT]]))
        if call.text:
            raise UserError("Use /retrievals, or /retrievals stale.")
        events = await asyncio.to_thread(self._log.latest, agent, _IN_A_CHAT)
        lines = [f"- {_day(e.at)} {e.via}: {', '.join(map(code, e.notes[:5]))}" for e in events]
        state = "on" if self._settings.logs(agent) else "off"
        heading = f"The retrieval log is {state} for {code(agent)}."
        return Reply("\n".join([heading, *lines]) if lines else f"{heading} It has no entries.")

    def _tiers(self) -> dict[str, bool]:
        """Whether each tier is cleaned up. The shared one is if that is on for any agent."""
        agents, is_on = self._gateway.agents, self._settings.is_on
        shared = any(is_on(agent, "shared", "cleanup") for agent in agents)
        return {agent: is_on(agent, "personal", "cleanup") for agent in agents} | {_SHARED: shared}

    def _clean(self, tiers: dict[str, bool], dry_run: bool) -> list[dict[str, Any]]:
        report = []
        with self._cleaning:
            retrieved = self._log.last_retrieved()
            cutoff = time.time() - self._settings.stale_after
            for tier, is_on in tiers.items():
                folder = self._gateway.state_dir / "memory" / tier
                stale = cleanup.find(folder, retrieved, cutoff) if is_on else []
                if not dry_run:
                    cleanup.mark(folder, stale)
                report += [{"note": f"{tier}/{n.name}.md", "used_at": n.used_at} for n in stale]
        return report


def _day(moment: float) -> str:
    return date.fromtimestamp(moment).isoformat()
