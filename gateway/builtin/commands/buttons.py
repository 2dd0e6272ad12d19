"""Buttons that several commands offer."""

from collections.abc import Iterable

from gateway.api import (
    Button,
    Buttons,
    CommandCall,
    NotFound,
    Session,
    SessionManager,
    UserError,
    in_rows,
)

EXPIRED = "This button has expired."


def choices(call: CommandCall, command: str, names: Iterable[str]) -> Buttons:
    """Buttons that expire once the chat is on another session."""
    buttons = [Button(name, f"/{command} {name} @{call.session.id}") for name in names]
    fitting = [button for button in buttons if button.fits]
    return in_rows(fitting[:15], 3)


async def session_of(sessions: SessionManager, call: CommandCall, named: str = "") -> Session:
    """The session that a button names, which must be of this chat; or else the current one."""
    try:
        session = await sessions.get(named or call.session.id)
    except NotFound:
        raise UserError(EXPIRED) from None
    if session.view.address != call.session.address:
        raise UserError(EXPIRED)
    return session
