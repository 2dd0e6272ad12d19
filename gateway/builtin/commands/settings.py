"""Commands that choose a session's model, effort, permissions and agent."""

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
    ToAgent,
    UserError,
    choice_buttons,
    code,
    unknown_name,
)
from gateway.builtin.commands import agent_commands

_MODES: dict[str, Permissions] = {mode: mode for mode in typing.get_args(Permissions)}
_MODEL_NAME = re.compile(r"\w[\w.:/@\[\]-]{0,99}")
_EFFORT_NAME = re.compile(r"[\w-]{1,30}")
#: On offer until the agent has listed its own.
_USUAL_EFFORTS = ("low", "medium", "high")


class SettingCommands(Extension):
    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._sessions = gateway, gateway.session_manager
        self.commands = [
            Command("model", "Show or change the model", self.model),
            Command("effort", "Show or change how hard the model thinks", self.effort),
            Command("mode", "Show or change what the agent may do unasked", self.mode),
            Command("agent", "Show or change the agent", self.agent),
        ]

    async def model(self, call: CommandCall) -> Reply:
        session = await self._sessions.get(call.session.id)
        if not call.text:
            details = session.details
            now = _in_use(details.model, details.status.model)
            offered = dict.fromkeys(["default", *details.models])
            return Reply(
                f"Model: {now}. `/model NAME` changes it.", choice_buttons(call, "model", offered)
            )
        if not _MODEL_NAME.fullmatch(call.text):
            raise UserError("That does not look like the name of a model.")
        await session.set_model(None if call.text.lower() == "default" else call.text)
        return Reply(f"Model: {code(call.text)}.{_when(session)}")

    async def effort(self, call: CommandCall) -> Reply | ToAgent:
        session = await self._sessions.get(call.session.id)
        details, word = session.details, call.text.lower()
        offered, to_agent = details.status.efforts, ToAgent(f"/effort {call.text}".strip())
        has_own = agent_commands.may_have(details, "effort")
        # An agent that reports no usage is not expected to list any efforts once it has started.
        if offered == () or not (offered or Capability.USAGE in details.capabilities):
            if has_own:
                return to_agent
            if word not in ("default", "auto"):
                raise UserError("This agent offers no choice of effort for its present model.")
        if word in ("", "status"):
            now = _in_use(details.effort, details.status.effort)
            buttons = choice_buttons(call, "effort", ["default", *(offered or _USUAL_EFFORTS)])
            return Reply(f"Effort: {now}.", buttons)
        if word in ("default", "auto"):
            await session.set_effort(None)
            return Reply("Effort: the agent's default.")
        if word in offered if offered else _EFFORT_NAME.fullmatch(word):
            await session.set_effort(word)
            return Reply(f"Effort: {code(word)}.")
        if has_own:
            return to_agent
        choice = ", ".join(offered or _USUAL_EFFORTS)
        raise UserError(f"This model does not take that effort. Choose one of: {choice}.")

    async def mode(self, call: CommandCall) -> Reply:
        session = await self._sessions.get(call.session.id)
        if Capability.APPROVALS not in session.details.capabilities:
            raise UserError("This agent does not ask through the gateway, so it has no modes here.")
        offered = [mode for mode in _MODES if mode != "auto" or session.details.auto_mode]
        if not call.text:
            return Reply(
                f"Permissions: {code(call.session.permissions)}.",
                choice_buttons(call, "mode", offered),
            )
        if not (mode := _MODES.get(call.text.lower())):
            raise UserError(unknown_name("mode", call.text, offered).capitalize())
        await session.set_permissions(mode, admin=call.admin, by=call.sender)
        return Reply(f"Permissions: {code(mode)}.{_when(session)}")

    async def agent(self, call: CommandCall) -> Reply | str:
        agents, at = self._gateway.agents, call.session.address
        if not call.text:
            return Reply(
                f"Agent: {code(call.session.agent)}.", choice_buttons(call, "agent", agents)
            )
        if call.text not in agents:
            raise UserError(unknown_name("agent", call.text, agents).capitalize())
        if call.text == call.session.agent:
            return "This chat is on that agent already."
        origin = SessionOrigin(key=call.id, cause="/agent", owner=call.sender.id)
        await self._sessions.start(at, origin, agent=call.text)
        return Reply(f"🆕 New session with {code(call.text)}. /sessions leads back.")


def _in_use(chosen: str | None, reported: str | None) -> str:
    """What was chosen, and what the agent has made of that."""
    named = code(chosen) if chosen else "the agent's default"
    return f"{named}, now {code(reported)}" if reported and reported != chosen else named


def _when(session: Session) -> str:
    later = session.view.restart_pending and session.view.state != "idle"
    return " It applies once the work under way is done." if later else ""
