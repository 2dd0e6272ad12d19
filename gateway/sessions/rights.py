"""What people may do with a session at this moment. `machine.access` holds sessions to it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Protocol

from gateway.contract.messages import Sender
from gateway.contract.settings import Permissions, is_looser
from gateway.contract.views import Address
from gateway.sessions.staleness import Staleness
from gateway.store.sessions import SessionRecord

#: Stands where a person's id would, for the operator and for plugins that act for nobody.
OPERATOR_ID = ""
AGENT_IS_RESTRICTED = "That agent may do more without asking, so only an admin may choose it."
LESS_CONFINED = "That agent is less confined than the session for which it would work."


@dataclass(frozen=True, slots=True, kw_only=True)
class Rights:
    """The rights in one chat, with one agent. A `user` of None is the operator."""

    allows: Callable[[Sender], bool] = lambda _: True
    admins: Collection[str] = ()
    limit: Permissions = "bypass"  #: The loosest permissions that anybody may choose.
    agent_is_restricted: bool = False  #: The agent may do more than the channel's usual one.
    admin_commands: Collection[str] = ()  #: The agent's own commands that need an admin.
    staleness: Staleness = field(default_factory=Staleness)

    def bars(self, sender: Sender | None) -> bool:
        return sender is not None and not self.allows(sender)

    def is_admin(self, user: str | None) -> bool:
        return user in (None, OPERATOR_ID) or user in self.admins

    def may_choose(self, user: str | None, permissions: Permissions) -> bool:
        return not is_looser(permissions, self.limit) or self.is_admin(user)

    def may_use_agent(self, user: str | None) -> bool:
        return not self.agent_is_restricted or self.is_admin(user)


class RightsSource(Protocol):
    """`gateway.inbox.access.Access`, as sessions see it."""

    def rights(self, record: SessionRecord) -> Rights: ...

    def limit_of(self, at: Address) -> Permissions | None:
        """The loosest permissions that an admin has left to the other people in a group."""

    async def set_limit(self, at: Address, limit: Permissions | None) -> None: ...
