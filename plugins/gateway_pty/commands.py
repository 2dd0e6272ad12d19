"""/key, /type and /screen. Each becomes a prompt, so that it gets a screen for its answer."""

from gateway.api import Command, CommandCall, Extension, Gateway, UserError
from gateway_pty.keystrokes import keys_in


class TerminalCommands(Extension):
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        in_use = any(agent.backend == "pty" for agent in gateway.agents.values())
        self.commands = [
            Command(name, description if in_use else "", run)
            for name, description, run in (
                ("key", "Press keys in the terminal", self.key),
                ("type", "Type text that would be taken for a command", self.type),
                ("screen", "Show the terminal", self.screen),
            )
        ]

    async def key(self, call: CommandCall) -> None:
        self._check(call)
        await self._prompt(call, f"/key {' '.join(keys_in(call.text))}")

    async def type(self, call: CommandCall) -> None:
        self._check(call)
        if not call.text:
            raise UserError("Say what to type, such as: /type /help")
        await self._prompt(call, f"/type {call.text}")

    async def screen(self, call: CommandCall) -> None:
        self._check(call)
        await self._prompt(call, "/screen")

    def _check(self, call: CommandCall) -> None:
        agent = self._gateway.agents.get(call.session.agent)
        if not agent or agent.backend != "pty":
            raise UserError("This chat's agent does not run in a terminal.")

    async def _prompt(self, call: CommandCall, text: str) -> None:
        session = call.session
        await self._gateway.prompt(
            session.address,
            text,
            key=call.id,
            session=session.id,
            on_behalf=call.sender,
            steer=True,
        )
