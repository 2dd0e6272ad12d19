"""What a run may read and where it may write, so that its notes tell nobody of others' chats.

Whoever may talk to an agent can read its notes, and every agent reads the shared ones.
"""

from collections.abc import Set

from gateway.api import Gateway, Session
from gateway_memory.settings import ConsolidationSettings


class Privacy:
    def __init__(self, gateway: Gateway, settings: ConsolidationSettings) -> None:
        self._gateway, self._settings = gateway, settings

    def may_read(self, session: Session, users: Set[str] | None) -> bool:
        """Whether a session's history may reach notes that these users can read."""
        at, requester = session.view.address, session.view.requester
        group = at.chat.partition("_")[0]  # A thread belongs to its group.
        names = {f"{at.channel}:{at.chat}", f"{at.channel}:{group}"}
        if not (session.private or names.isdisjoint(self._settings.groups)):
            return True
        ids = filter(None, (session.summary.owner, requester and requester.id))
        writers = {f"{at.channel}:{id}" for id in ids}
        return bool(writers) and users is not None and len(self._people(writers | users)) == 1

    async def may_share(self, agent: str) -> bool:
        """Whether what an agent knows may reach the shared notes: they have no further readers."""
        if self._gateway.agents[agent].confine:
            return False
        users = {name: await self._gateway.users_of(name) for name in self._gateway.agents}
        own = self._people(users[agent] or set())
        return all(theirs is not None and self._people(theirs) <= own for theirs in users.values())

    def _people(self, accounts: Set[str]) -> set[str]:
        same = self._settings.same_person
        return {same[0] if account in same else account for account in accounts}
