"""The button that takes a conversation over from the terminal in which it is open."""

from gateway.config.model import LiveConfig
from gateway.contract.extension import Command, CommandCall, Extension, UserError
from gateway.sessions.manager import SessionManager
from gateway.sessions.terminal import OpenTerminal


class TakeoverButton(Extension):
    def __init__(self, config: LiveConfig, sessions: SessionManager) -> None:
        self._config, self._sessions = config, sessions
        self.commands = [Command("takeover", "", self._pressed)]

    async def _pressed(self, call: CommandCall) -> str | None:
        """The button names its terminal, so that it cannot end one that was opened later."""
        session_id, _, pid = call.text.partition(" ")
        session = await self._sessions.find(session_id or call.session.id)
        if not session or session.record.address != call.session.address:
            raise UserError("This button has expired.")
        if not (call.admin or call.private or session.record.owner == call.sender.id):
            raise UserError("Only the person who began that session, or an admin, may do this.")
        terminal = OpenTerminal.of(self._config.current.state_dir, session.id)
        if not terminal or pid not in ("", str(terminal.pid)):
            return "That terminal is closed."
        has_card = session.has_messages
        if not await terminal.take_over(call.sender.name):
            raise UserError(
                "Something in that terminal cannot be ended, and still has the conversation. "
                "Close it there, or begin afresh with /new."
            )
        return None if has_card else "Taken over from the terminal."
