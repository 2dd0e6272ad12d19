"""Commands that choose a session's model, permissions and agent."""

import re
import typing

from gateway.api import (
    Capability,
    Command,
    CommandCall,
    Extension,
    Gateway,
    Permissions,
    Reply,
    Session,
    SessionOrigin,
    UserError,
    code,
    unknown_name,
)
from gateway.builtin.commands.buttons import choices

_MODES: dict[str, Permissions] = {mode: mode for mode in typing.get_args(Permissions)}
_MODEL_NAME = re.compile(r"\w[\w.:/@\[\]-]{0,99}")


class SettingCommands(Extension):
    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._sessions = gateway, gateway.session_manager
        self.commands = [
            Command("model", "Show or change the model", self.model),
            Command("mode", "Show or change what the agent may do unasked", self.mode),
            Command("agent", "Show or change the agent", self.agent),
        ]

    async def model(self, call: CommandCall) -> Reply:
        session = await self._sessions.get(call.session.id)
        if not call.text:
            now = session.details.model or "the agent's default"
            offered = dict.fromkeys(["default", *session.details.models])
            return Reply(
                f"Model: {code(now)}. `/model NAME` changes it.", choices(call, "model", offered)
            )
        if not _MODEL_NAME.fullmatch(call.text):
            raise UserError("That does not look like the name of a model.")
        await session.set_model(None if call.text == "default" else call.text)
        return Reply(f"Model: {code(call.text)}.{_when(session)}")

    async def mode(self, call: CommandCall) -> Reply:
        session = await self._sessions.get(call.session.id)
        if Capability.APPROVALS not in session.details.capabilities:
            raise UserError("This agent does not ask through the gateway, so it has no modes here.")
        offered = [mode for mode in _MODES if mode != "auto" or session.details.auto_mode]
        if not call.text:
            return Reply(
                f"Permissions: {code(call.session.permissions)}.", choices(call, "mode", offered)
            )
        if not (mode := _MODES.get(call.text.lower())):
            raise UserError(unknown_name("mode", call.text, offered).capitalize())
        await session.set_permissions(mode, admin=call.admin, by=call.sender)
        return Reply(f"Permissions: {code(mode)}.{_when(session)}")

    async def agent(self, call: CommandCall) -> Reply | str:
        agents, at = self._gateway.agents, call.session.address
        if not call.text:
            return Reply(f"Agent: {code(call.session.agent)}.", choices(call, "agent", agents))
        if call.text not in agents:
            raise UserError(unknown_name("agent", call.text, agents).capitalize())
        if call.text == call.session.agent:
            return "This chat is on that agent already."
        origin = SessionOrigin(key=call.id, cause="/agent", owner=call.sender.id)
        await self._sessions.start(at, origin, agent=call.text)
        return Reply(f"🆕 New session with {code(call.text)}. /sessions leads back.")


def _when(session: Session) -> str:
    later = session.view.restart_pending and session.view.state != "idle"
    return " It applies once the work under way is done." if later else ""
