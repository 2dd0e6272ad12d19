"""Delegation in a running gateway. The core keeps each report until this has passed it on."""

import asyncio
from contextlib import suppress

from gateway.api import (
    ChildReport,
    Extension,
    Gateway,
    NotFound,
    Reply,
    SessionChanged,
    UserError,
    code,
    escape,
    shorten,
)
from gateway_delegation import prompts, review, tool
from gateway_delegation.handoff import Handoff
from gateway_delegation.limits import Limits
from gateway_delegation.settings import DelegationSettings


class Delegation(Extension):
    observes = (ChildReport, SessionChanged)

    def __init__(self, gateway: Gateway, settings: DelegationSettings) -> None:
        self._gateway, self._children = gateway, gateway.children
        self._limits = Limits(gateway, settings)
        self._review = review.Review(gateway, self._limits)
        self._reported = asyncio.Event()
        self.tools = [tool.DelegateTool(gateway, self._limits).tool]
        self.commands = [*self._review.commands, Handoff(gateway).command]

    async def instructions(self, agent: str) -> str:
        delegates = self._gateway.agents[agent].delegates
        return prompts.instructions(delegates) if delegates else ""

    async def observe(self, event: ChildReport | SessionChanged) -> None:
        if isinstance(event, ChildReport):
            self._reported.set()
        else:
            await self._limits.stop_runaways(event.session)

    async def run(self) -> None:
        while True:
            self._reported.clear()
            for report in self._children.reports():
                with suppress(NotFound):  # The tree has just been deleted.
                    await self._pass_on(report)
            await self._reported.wait()

    async def _pass_on(self, report: ChildReport) -> None:
        if report.origin.startswith(tool.ORIGIN):
            await self._wake_parent(report)
        elif report.origin.startswith(review.ORIGIN):
            await self._review.show(report)
            await self._children.acknowledge(report)

    async def _wake_parent(self, report: ChildReport) -> None:
        sessions = self._gateway.session_manager
        child, parent = await sessions.get(report.child), await sessions.get(report.parent or "")
        others = [task.id for task in parent.view.background if task.child and task.id != child.id]
        text = prompts.wake(report, child.view, others)
        try:
            await self._children.wake_parent(report, text)
        except UserError as error:
            whole = "\n[If this is cut short, delegate with the op result gives the rest.]"
            await parent.add_context(shorten(text, 3500) + whole, key=report.id)
            name = code(f"{child.view.agent}: {child.summary.title}")
            notice = (
                f"⚠️ {name} has ended, but the agent was not woken for it. {escape(str(error))}\n"
                "It gets the result with your next message."
            )
            await self._gateway.post(
                parent.view.address, Reply(notice, session=parent.id), key=report.id
            )
            await self._children.acknowledge(report)
