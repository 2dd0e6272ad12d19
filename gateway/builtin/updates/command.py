"""/update."""

from gateway.api import Button, Command, CommandCall, Extension, Gateway, Reply, UserError, escape
from gateway.builtin.updates.results import Check

_MAX_BUTTONS = 5


class UpdateCommand(Extension):
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self.commands = [
            Command("update", "Look for updates, or install one", self.update, admin=True)
        ]

    async def update(self, call: CommandCall) -> Reply | None:
        words = call.text.replace("\N{EM DASH}", "--").split()  # As a phone corrects "--".
        names = [word for word in words if word != "--check"]
        if len(names) > 1:
            raise UserError("Send /update to look for updates, or /update NAME to install one.")
        name, at = names[0] if names else None, call.session.address
        if not name or "--check" in words:
            found = await self._gateway.call("updates.check", {"name": name})
            return _listing([Check(**check) for check in found])
        report_to = {"channel": at.channel, "chat": at.chat, "key": call.id}
        await self._gateway.call("updates.start", {"name": name, **report_to})
        return None


def _listing(checks: list[Check]) -> Reply:
    lines = [
        f"**{escape(check.name)}** {escape(check.installed or 'unknown')}: " + escape(check.verdict)
        for check in checks
    ]
    buttons = [
        Button(f"Update {check.name}", f"/update {check.name}")
        for check in checks
        if check.installed and not check.problem
        if check.available or not check.latest
    ]
    offers = [(button,) for button in buttons if button.fits]
    return Reply("\n".join(lines), tuple(offers[:_MAX_BUTTONS]))
