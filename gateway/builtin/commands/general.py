"""Commands that act on the gateway itself."""

from gateway.api import Command, CommandCall, Extension, Gateway


class GeneralCommands(Extension):
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self.commands = [
            Command("reload", "Apply the config file", self.reload, admin=True),
            Command("restart", "Restart the gateway; agents work on", self.restart, admin=True),
        ]

    async def reload(self, call: CommandCall) -> str:
        report = await self._gateway.call("reload", {})
        counts = ", ".join(f"{len(report[k])} {k}" for k in ("restarted", "deferred", "skipped"))
        return f"Reloaded: {', '.join(report['changes']) or 'no change'}. Agents: {counts}."

    async def restart(self, call: CommandCall) -> str:
        # If the restart overtakes this command's completion, the next gateway runs it again.
        await self._gateway.call("restart", {"key": call.id})
        return "Restarting. Work in flight carries on."
