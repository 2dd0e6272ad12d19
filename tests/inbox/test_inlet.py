"""What the inbox keeps of the messages that a channel hands over. No session or agent runs."""

import asyncio
from dataclasses import replace
from types import SimpleNamespace

import pytest

from gateway.api import Address, Attachment, ChannelSettings, Incoming, Sender
from gateway.base.events import EventBus
from gateway.base.redaction import Redactor
from gateway.config.model import LimitSettings, LiveConfig
from gateway.inbox.access import Access
from gateway.inbox.inbox import Inbox
from gateway.inbox.inlet import ChannelInlet
from gateway.inbox.store_warnings import StoreWarnings
from gateway.store import inbox, pairings, sessions
from gateway.store.database import Database

AT = Address("chat", "1")
ALLOWED, ANONYMOUS = Sender("1", "Allowed"), Sender("", "Team")


def message(number, text="hello", sender=ALLOWED, **fields):
    return Incoming(id=str(number), chat=AT.chat, sender=sender, text=text, sent_at=0, **fields)


def start_inlet(db, notices):
    """As a new gateway has it: with nothing in memory, and the pairings not yet read."""
    channels = {AT.channel: ChannelSettings(type="chat", allow_users=[ALLOWED.id])}
    config = LiveConfig(SimpleNamespace(channels=channels, limits=LimitSettings()))
    outbox = SimpleNamespace(add=lambda db, to, m: notices.append(m.text), retry_now=id)
    dispatcher = SimpleNamespace(
        dispatch=lambda db, at: None,
        is_urgent=lambda message: False,
        has_prompt_waiting=lambda db, at: False,
        has_set_up_waiting=lambda db, at: False,
    )
    access = Access(config, db, outbox, None)
    return ChannelInlet(
        SimpleNamespace(name=AT.channel, channel=SimpleNamespace(account="")),
        inbox=Inbox(config, db, access, dispatcher, outbox, EventBus(), Redactor()),
        access=access,
        db=db,
        warnings=StoreWarnings(db, None, access, None, list),
        extensions=None,
        sessions=None,
        typing_events=None,
        outbox=outbox,
        store_alert=None,
        move_chat=None,
        without_codes=lambda channel, messages: asyncio.sleep(0, messages),
    )


@pytest.fixture
async def db(tmp_path):
    async with Database(tmp_path / "gateway.db") as db:
        yield db


async def kept(db):
    return [item.body.text for item in await db.read(inbox.waiting, AT, False)]


async def test_only_an_edit_that_changes_something_is_kept(db):
    first = message(1, "deploy", attachments=(Attachment("ref", "a.log", size=3),))
    await start_inlet(db, []).receive(first)
    inlet = start_inlet(db, [])
    same = replace(first, attachments=(Attachment("new ref", "a.log", size=3),))
    for number, text in enumerate(["deploy", "test", "test", "deploy"], 1):
        await inlet.receive(replace(same, text=text, revision=str(number)))
    await inlet.receive(replace(first, attachments=(), revision="5"))
    assert await kept(db) == ["deploy", "test", "deploy", "deploy"]


async def test_a_paired_person_is_known_to_a_gateway_that_has_just_started(db, monkeypatch):
    monkeypatch.setattr(sessions, "was_prompted", lambda db, at: True)
    paired = Sender("2", "Paired")
    await db.write(pairings.admit, await db.write(pairings.request, AT, paired))
    await start_inlet(db, []).receive(message(1, sender=paired, private=False, threaded=True))
    assert await kept(db) == ["hello"]


@pytest.mark.parametrize("prompted", [True, False])
async def test_an_anonymous_admin_is_told_where_no_mention_is_needed(db, monkeypatch, prompted):
    monkeypatch.setattr(sessions, "was_prompted", lambda db, at: prompted)
    notices = []
    in_topic = message(1, sender=ANONYMOUS, private=False, threaded=True)
    await start_inlet(db, notices).receive(in_topic)
    assert ["anonymously" in notice for notice in notices] == [True] * prompted
    assert not await kept(db)
