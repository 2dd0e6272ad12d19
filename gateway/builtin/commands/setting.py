"""Commands that choose a session's model, permissions and agent."""

import re
import typing
from collections.abc import Iterable

from gateway.app.core import Core
from gateway.base.markdown import code
from gateway.config import changes
from gateway.config.problems import unknown
from gateway.contract.backend import Capability
from gateway.contract.extension import Command, CommandCall, Extension, Reply, UserError
from gateway.contract.messages import Button, Buttons, in_rows
from gateway.contract.settings import Permissions
from gateway.sessions.machine.step import Step
from gateway.sessions.session import Runner
from gateway.store import ceilings

_MODES: dict[str, Permissions] = {mode: mode for mode in typing.get_args(Permissions)}
_MODEL_NAME = re.compile(r"\w[\w.:/@\[\]-]{0,99}")


class SettingCommands(Extension):
    def __init__(self, core: Core) -> None:
        self._core = core
        self.commands = [
            Command("model", "Show or change the model", self.model),
            Command("mode", "Show or change what the agent may do unasked", self.mode),
            Command("agent", "Show or change the agent", self.agent),
        ]

    async def model(self, call: CommandCall) -> Reply:
        runner = await self._core.registry.get(call.session.id)
        if not call.text:
            now = runner.peek().model or "the agent's default"
            offered = dict.fromkeys(["default", *runner.state.models])
            return Reply(
                f"Model: {code(now)}. `/model NAME` changes it.", choices(call, "model", offered)
            )
        if not _MODEL_NAME.fullmatch(call.text):
            raise UserError("That does not look like the name of a model.")
        await runner.step(Step.amend, model=None if call.text == "default" else call.text)
        return Reply(f"Model: {code(call.text)}.{_when(runner)}")

    async def mode(self, call: CommandCall) -> Reply:
        runner = await self._core.registry.get(call.session.id)
        if Capability.APPROVALS not in runner.policy.capabilities:
            raise UserError("This agent does not ask through the gateway, so it has no modes here.")
        if not call.text:
            return Reply(
                f"Permissions: {code(call.session.permissions)}.", choices(call, "mode", _MODES)
            )
        if not (mode := _MODES.get(call.text.lower())):
            raise UserError(unknown("mode", call.text, _MODES).capitalize())
        at, default = call.session.address, runner.policy.permissions
        if not call.admin:
            ceiling = await self._core.db.read(ceilings.of, at) or default
            if all(changes.is_looser(mode, than) for than in (ceiling, call.session.permissions)):
                raise UserError("Only an admin may loosen permissions.")
        elif not call.private:
            ceiling_left = mode if changes.is_looser(default, mode) else None
            await self._core.db.write(ceilings.put, at, ceiling_left)
        await runner.step(Step.amend, permissions=None if mode == default else mode)
        return Reply(f"Permissions: {code(mode)}.{_when(runner)}")

    async def agent(self, call: CommandCall) -> Reply | str:
        config = self._core.context.config
        if not call.text:
            return Reply(
                f"Agent: {code(call.session.agent)}.", choices(call, "agent", config.agents)
            )
        if call.text not in config.agents:
            raise UserError(unknown("agent", call.text, config.agents).capitalize())
        if call.text == call.session.agent:
            return "This chat is on that agent already."
        usual = config.agents[config.agent_of(call.session.address.channel)]
        if not call.admin and changes.allows_more(config.agents[call.text], usual):
            raise UserError(
                "That agent may do more without asking, so only an admin may choose it."
            )
        await self._core.catalog.begin(
            await self._core.registry.get(call.session.id),
            "/agent",
            agent=call.text,
            agent_chosen=True,
            request=call.id,
            owner=call.sender.id,
        )
        return Reply(f"🆕 New session with {code(call.text)}. /sessions leads back.")


def choices(call: CommandCall, command: str, names: Iterable[str]) -> Buttons:
    """Buttons that expire once the chat is on another session."""
    buttons = [Button(name, f"/{command} {name} @{call.session.id}") for name in names]
    fitting = [button for button in buttons if len(button.data.encode()) <= 64]
    return in_rows(fitting[:15], 3)


def _when(runner: Runner) -> str:
    later = runner.view.restart_pending and runner.view.state != "idle"
    return " It applies once the work under way is done." if later else ""
