"""Telling a session, once, that another one is at work in its folder."""

from pathlib import Path
from weakref import WeakSet

from gateway.sessions.session import Session

_WARNING = (
    "⚠️ Another session is at work in this same folder, so their edits may collide. "
    "`/project worktree new` begins a session in a checkout of its own."
)

_Folder = tuple[str | None, Path]  # With its machine.


class SharedFolders:
    """Keeps the sessions at work by their folder, so that no message looks at all sessions."""

    def __init__(self) -> None:
        self._folders: dict[str, _Folder] = {}
        self._at_work: dict[_Folder, set[str]] = {}
        self._warned: WeakSet[Session] = WeakSet()

    def note(self, session: Session) -> None:
        """For after each step of a session."""
        if before := self._folders.pop(session.id, None):
            self._at_work[before].remove(session.id)
            if not self._at_work[before]:
                del self._at_work[before]
        if session.view.typing:
            folder = self._folders[session.id] = _folder_of(session)
            self._at_work.setdefault(folder, set()).add(session.id)

    def warning(self, session: Session) -> str:
        at_work = self._at_work.get(_folder_of(session), ())
        shared = any(other != session.id for other in at_work)
        return _WARNING if shared and session not in self._warned else ""

    def warned(self, session: Session) -> None:
        self._warned.add(session)


def _folder_of(session: Session) -> _Folder:
    return session.view.machine, session.view.workspace
