"""What a button names."""

from gateway.api import (
    CommandCall,
    NotFound,
    Session,
    SessionManager,
    UserError,
)

EXPIRED = "This button has expired."


async def session_of(sessions: SessionManager, call: CommandCall, named: str = "") -> Session:
    """The session that a button names, which must be of this chat; or else the current one."""
    try:
        session = await sessions.get(named or call.session.id)
    except NotFound:
        raise UserError(EXPIRED) from None
    if session.view.address != call.session.address:
        raise UserError(EXPIRED)
    return session
