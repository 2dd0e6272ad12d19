"""Operations that let people in and shut them out."""

from dataclasses import asdict

from gateway.base.markdown import escape
from gateway.builtin.alerts import AdminAlerts
from gateway.contract.extension import Extension, NoParams, Operation, Params
from gateway.inbox.access import Access
from gateway.sessions.manager import SessionManager


class Pair(Params):
    code: str


class Revoke(Params):
    user: str
    channel: str | None = None


class PairingOperations(Extension):
    def __init__(self, access: Access, sessions: SessionManager, alerts: AdminAlerts) -> None:
        self._access, self._sessions, self._alerts = access, sessions, alerts
        self.operations = [
            Operation("pair.list", "Who is paired or waiting", NoParams, self.listing),
            Operation("pair.admit", "Let a person in", Pair, self.admit),
            Operation("pair.revoke", "Shut a paired person out", Revoke, self.revoke),
        ]

    async def listing(self, _: NoParams) -> object:
        return [asdict(pairing) for pairing in await self._access.pairings()]

    async def admit(self, params: Pair) -> object:
        pairing = await self._access.pair(params.code)
        channel, user, name = pairing.channel, pairing.user, pairing.name
        admin = user in self._access.admins(channel)
        if not admin:
            self._alerts.send(f"🔓 {escape(name)} ({user}) was paired on {channel}.")
        return {"channel": channel, "user": user, "name": name, "admin": admin}

    async def revoke(self, params: Revoke) -> object:
        await self._access.revoke(params.user, params.channel)
        await self._access.enforce(self._sessions.active())
        return {"user": params.user}
