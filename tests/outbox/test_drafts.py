"""Drafts beside the progress message, in a private chat on Telegram, without a session."""

import asyncio
from dataclasses import replace

import pytest

from gateway.contract.views import Address
from gateway.outbox.progress import ProgressMessages
from gateway.testing import eventually
from tests.outbox.test_progress import on_telegram, work

pytestmark = on_telegram

DRAFT = "sendMessageDraft"


class Turn:
    """Tells the progress message and the drafts what a session would."""

    def __init__(self, delivery, progress):
        self.delivery, self.api, self.progress = delivery, delivery.api, progress

    def writes(self, text, **changes):
        self._update(replace(work(self.delivery.to, text), draft=text, **changes))

    def runs_tool(self, said, **changes):
        running = replace(work(self.delivery.to), tools=(("Bash", "make"),))
        self._update(replace(running, text=said, said=said, **changes))

    def ends(self):
        self._update(None)

    def _update(self, work):
        self.progress.update("session", work, ())

    @property
    def draft(self):
        return self.api.draft(int(self.delivery.chat.id))

    def calls(self, method):
        return [call for call in self.api.calls if call.method == method]

    async def drafted(self, text):
        await eventually(lambda: self.draft and text in self.draft.text, f"a draft with {text!r}")
        return self.draft

    async def settled(self):
        await eventually(lambda: not self.progress._drafts._drafts, "the draft's worker to end")

    def hold_drafts(self):
        """Draft calls reach Telegram only once the second event is set. The first says one came."""
        begun, go_on, draft = asyncio.Event(), asyncio.Event(), self.delivery.channel.draft

        async def held(*arguments):
            begun.set()
            await go_on.wait()
            await draft(*arguments)

        self.delivery.channel.draft = held
        return begun, go_on


@pytest.fixture
async def turn(delivery, monkeypatch):
    for name in ("drafts._GAP", "progress._FIRST_DELAY", "progress._STREAM_GAP"):
        monkeypatch.setattr(f"gateway.outbox.{name}", 0.01)
    monkeypatch.setattr("gateway.outbox.progress._CHANGE_GAP", 0.01)
    monkeypatch.setattr("gateway.outbox.progress._FIRST_DELAY_WITHOUT_WORDS", 3600)
    d = delivery
    d.chat = d.platform.dm()
    d.to = Address(d.to.channel, d.chat.id)
    progress = ProgressMessages(d.db, d.channels, d.sender, d.bus, d.redact)
    await progress.start()
    yield Turn(d, progress)
    await progress.close(0)


@pytest.fixture
def early_progress(turn, monkeypatch):
    monkeypatch.setattr("gateway.outbox.progress._FIRST_DELAY_WITHOUT_WORDS", 0.3)


async def test_words_stream_in_one_draft_which_the_answer_ends(delivery, turn):
    turn.writes("**Bold** and **unfin")
    first = await turn.drafted("Bold and **unfin")
    turn.writes("**Bold** and **unfinished**\n```py\nx = 1")
    second = await turn.drafted("x = 1")
    assert second.id == first.id
    assert [entity["type"] for entity in turn.calls(DRAFT)[-1].params["entities"]] == [
        "bold",
        "bold",
        "pre",
    ]
    turn.ends()
    await delivery.deliver("the answer")
    await turn.settled()
    assert not turn.draft and len(turn.calls(turn.api.SEND)) == 1


async def test_an_answer_at_once_and_a_short_remark_get_no_draft(turn, monkeypatch):
    turn.writes("at once")
    await asyncio.sleep(0)
    turn.ends()
    await turn.settled()
    monkeypatch.setattr("gateway.outbox.drafts._FIRST_DELAY", 0)
    turn.writes("a second remark", said="a first remark")
    await asyncio.sleep(0)
    turn.runs_tool("a second remark")
    await turn.settled()
    assert not turn.calls(DRAFT)


@pytest.mark.parametrize("before", [0, 1000, 5000], ids=["short", "two messages", "very long"])
async def test_a_draft_shows_the_end_of_the_text_and_no_secret(delivery, turn, before):
    delivery.redact.add(["sk-0123456789abcdef"])
    turn.writes(f"{'word ' * before}the key sk-0123456789abcdef, again sk-0123456789a")
    assert (await turn.drafted("again")).text.endswith("the key (redacted), again")


async def test_a_draft_outlives_the_progress_message_which_has_none_of_its_words(
    delivery, turn, early_progress
):
    turn.writes("one")
    progress = await delivery.chat.offered("Stop")
    await turn.drafted("one")
    turn.writes("one two")
    await turn.drafted("two")
    assert "one" not in progress.text and not turn.calls(turn.api.EDIT)


async def test_a_remark_moves_from_the_draft_to_the_progress_message(
    delivery, turn, early_progress, monkeypatch
):
    monkeypatch.setattr("gateway.outbox.drafts._END_DELAY", 0.2)
    turn.writes("Let me")
    progress = await delivery.chat.offered("Stop")
    await turn.drafted("Let me")
    turn.runs_tool("Let me build it.")
    anew = await delivery.chat.sees("Let me build it.", silent=True)
    await turn.settled()
    assert not turn.draft and delivery.chat.messages == [anew] and anew.id != progress.id
    assert all("Working" in call.params["text"] for call in turn.calls(turn.api.SEND))


async def test_the_reason_for_a_request_outlasts_its_draft(delivery, turn, monkeypatch):
    turn.writes("I need to")
    await turn.drafted("I need to")
    await delivery.deliver("May I?")
    monkeypatch.setattr("gateway.outbox.progress._FIRST_DELAY_WITHOUT_WORDS", 0)
    turn.runs_tool("I need to build it.", asking=True)
    await delivery.chat.sees("I need to build it.", silent=True)


async def test_words_that_stand_still_move_to_the_progress_message(delivery, turn, monkeypatch):
    monkeypatch.setattr("gateway.outbox.drafts._LIFETIME", 0.2)
    turn.writes("so far")
    progress = await delivery.chat.sees("so far", silent=True)
    assert len(turn.calls(DRAFT)) == 1
    monkeypatch.setattr("gateway.outbox.drafts._LIFETIME", 30)
    turn.writes("so far, and more")
    await turn.drafted("and more")
    await delivery.chat.until(lambda: "so far" not in progress.text, "the words to show once")


async def test_an_answer_does_not_wait_for_a_slow_draft(delivery, turn):
    begun, _ = turn.hold_drafts()
    turn.writes("the ans")
    await begun.wait()
    turn.ends()
    await delivery.deliver("the answer")
    assert delivery.texts == ["the answer"] and not turn.calls(DRAFT)


async def test_words_do_not_wait_for_a_draft_that_hangs(delivery, turn, monkeypatch):
    monkeypatch.setattr("gateway.outbox.drafts._SLOW_CALL", 0.05)
    turn.hold_drafts()
    turn.writes("words")
    await delivery.chat.sees("words", silent=True)


@pytest.mark.parametrize(
    ("status", "description", "remembered"),
    [
        (400, "Bad Request: TEXTDRAFT_PEER_INVALID", True),
        (404, None, True),
        (429, None, True),
        (500, None, False),
    ],
)
async def test_after_a_failure_the_progress_message_has_the_words(
    delivery, turn, monkeypatch, status, description, remembered
):
    monkeypatch.setattr("gateway.outbox.drafts._PAUSE_AFTER_FAILURE", 0)
    turn.api.fail_next(DRAFT, status, description=description, retry_after=3600)
    turn.writes("first turn")
    await delivery.chat.sees("first turn", silent=True)
    turn.ends()
    await delivery.deliver("the answer")
    turn.writes("second turn", id="next")
    if remembered:
        await delivery.chat.sees("second turn", silent=True)
        assert len(turn.calls(DRAFT)) == 1
    else:
        await turn.drafted("second turn")


async def test_a_group_is_never_asked(delivery, turn):
    delivery.chat = delivery.platform.group()
    delivery.to = Address(delivery.to.channel, delivery.chat.id)
    turn.writes("words")
    await delivery.chat.sees("words", silent=True)
    assert not turn.calls(DRAFT)


async def test_a_topic_has_its_own_draft(delivery, turn):
    chat = int(delivery.chat.id)
    turn.api.user_says(chat, "hello", thread_id=7)
    delivery.to = Address(delivery.to.channel, f"{chat}_7")
    turn.writes("words")
    await eventually(lambda: turn.api.draft(chat, thread_id=7), "the topic's draft")
    assert not turn.draft


async def test_a_draft_left_in_another_chat_is_not_for_this_one_to_end(delivery, turn, monkeypatch):
    monkeypatch.setattr("gateway.outbox.drafts._END_DELAY", 0)
    turn.writes("Let me")
    await turn.drafted("Let me")
    await eventually(lambda: turn.progress._drafts._drafts["session"].shown, "the call's return")
    delivery.chat = delivery.platform.dm(1)
    delivery.to = Address(delivery.to.channel, delivery.chat.id)
    monkeypatch.setattr("gateway.outbox.progress._FIRST_DELAY_WITHOUT_WORDS", 0)
    turn.runs_tool("Let me build it.")
    await delivery.chat.sees("Let me build it.", silent=True)
    turn.runs_tool("Now the tests.", tools_run=2)
    await delivery.chat.sees("Now the tests.", silent=True)
    assert len(turn.calls(turn.api.SEND)) == 1
