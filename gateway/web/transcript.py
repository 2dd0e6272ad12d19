"""A session's history as a page shows it: parsed, and with each step's output."""

import asyncio
from dataclasses import asdict

from pydantic import Field

from gateway.base.redaction import Redactor
from gateway.builtin.operations.sessions import Page
from gateway.contract.extension import RowId
from gateway.sessions.manager import SessionManager
from gateway.store import transcript
from gateway.store.database import Database
from gateway.store.transcript import TranscriptEntry
from gateway.web import markup
from gateway.web.files import linked
from gateway.web.routes import API, Call, Route


class Stretch(Page):
    after: RowId | None = Field(None, description="Only entries newer than the one with this id.")


class Transcript:
    def __init__(self, db: Database, sessions: SessionManager, redact: Redactor) -> None:
        self._db, self._sessions, self._redact = db, sessions, redact
        self.route = Route(
            name="sessions.transcript",
            description="Its history, with parsed Markdown, the steps' output and files",
            method="GET",
            path=f"{API}/sessions/{{session}}/transcript",
            params=Stretch,
            handle=self._page,
            admin_only=False,
        )

    async def _page(self, call: Call, params: Stretch) -> object:
        session = await call.caller.session(self._sessions, params.session)
        entries = await self._db.read(
            transcript.latest, session.id, params.limit, params.before, params.after
        )
        return await asyncio.to_thread(lambda: [self._json(session.id, e) for e in entries])

    def _json(self, session: str, found: TranscriptEntry) -> object:
        is_markdown = found.entry.role in ("assistant", "note")
        return asdict(found.entry) | {
            "markup": markup.tree(self._redact(found.entry.text)) if is_markdown else None,
            "step": asdict(found.step) if found.step else None,
            "files": [asdict(linked(session, file)) for file in found.files],
        }
