"""Starting a child with its first task, within the limits."""

from gateway.api import ChildSpec, Gateway, Sender, Session, SessionOrigin, UserError
from gateway_delegation import prompts
from gateway_delegation.limits import Limits


class Starter:
    def __init__(self, gateway: Gateway, limits: Limits) -> None:
        self._sessions, self._children = gateway.session_manager, gateway.children
        self._limits = limits

    async def check(self, parent: str, spec: ChildSpec, task: str) -> None:
        await self._limits.require_room(parent)
        # An agent whose call a restart has cut off makes it again, under a new id.
        for each in (await self._sessions.get(parent)).view.background:
            if each.child and await _is_same(await self._sessions.get(each.id), spec, task):
                raise UserError(f"{spec.agent} is at work on “{spec.name}” already, as {each.id}.")

    async def start(
        self, parent: str, spec: ChildSpec, task: str, by: Sender | None, origin: SessionOrigin
    ) -> Session:
        """With the same `origin`, this only does what a crash has left undone."""
        async with self._limits.locked(parent):
            if all(child.origin != origin.key for child in await self._children.of(parent)):
                await self.check(parent, spec, task)
            child = await self._children.start(parent, spec, by, origin)
            await child.add_context(prompts.ROLE, key="delegation:role")
            try:
                await self._children.send(child.id, task, by, key=origin.key)
            except UserError:
                await self._sessions.delete(child.id, "its task was refused")
                raise
        return child


async def _is_same(child: Session, spec: ChildSpec, task: str) -> bool:
    if (child.view.agent, child.summary.title) != (spec.agent, spec.name):
        return False
    return task in await prompts.requests_to(child)
