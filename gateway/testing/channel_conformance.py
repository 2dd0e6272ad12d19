"""What every channel owes its chats, as pytest tests. They need pytest and pytest-asyncio.

    class TestMyChannel(ChannelConformance):
        cannot = {"edits": "Its messages are final."}

        @asynccontextmanager
        async def stand_in(self):
            async with MyServer() as server:
                yield MyStandIn(server)

Each test runs a real gateway, with Claude Code on the scripted model.
"""

import contextlib
import re
import time
from collections.abc import AsyncIterator, Mapping
from copy import copy
from pathlib import Path
from typing import ClassVar, Literal, get_args

import pytest

from gateway.api import POSSIBLE_REPEAT
from gateway.testing.chat import Chat
from gateway.testing.chat_platform import ChatView, UserMessage
from gateway.testing.installation import Installation
from gateway.testing.model_api import ModelAPI, Say, Tool
from gateway.testing.stand_in import StandIn

__all__ = ["ChannelConformance", "ChatView", "Feature", "StandIn", "UserMessage"]

#: What a channel may be unable to do, or a platform may not have.
Feature = Literal[
    "buttons",
    "downtime",
    "edits",
    "exactly once",
    "files in",
    "files out",
    "pings",
    "rate limits",
    "redelivery",
    "strangers",
    "unknown outcomes",
]

_WELCOME = "Write here as you would"  # The answer to /start, which needs no agent.
_PICTURE = bytes.fromhex(
    "89504e470d0a1a0a0000000d49484452000000010000000108000000003a7e9b55"
    "0000000a49444154789c636000000002000148afa4710000000049454e44ae426082"
)


class ChannelConformance:
    """Subclass this under a name that starts with `Test`."""

    pytestmark = pytest.mark.asyncio

    #: Each with its reason. A test that needs one is skipped. Without "edits" a card may keep its
    #: buttons, and without "exactly once" a message may come twice, if the second says so.
    cannot: ClassVar[Mapping[Feature, str]] = {}

    def stand_in(self) -> contextlib.AbstractAsyncContextManager[StandIn]:
        """A fresh platform. The channel's plugin must be installed."""
        raise NotImplementedError

    async def test_a_message_is_answered_once_and_the_channel_is_healthy(self) -> None:
        """Words arrive as they were typed, both ways, and `gateway stop` leaves nothing."""
        words = "if a < b && c > d: 日本語 🙂"
        async with self._installed() as (gateway, _, chat):
            gateway.model.script("cue-turn", Say(f"the-answer `{words}`"))
            await gateway.start()
            chat.say(f"cue-turn {words}")
            assert words in (await chat.sees("the-answer")).text
            assert f"cue-turn {words}" in gateway.model.calls_for("cue-turn")[0].text
            await _settle(chat)
            assert _count(chat, "the-answer") == 1
            assert [each["healthy"] for each in (await gateway.call("status"))["channels"]] == [
                True
            ]
            await gateway.stop()
            assert gateway.processes() == []

    async def test_a_long_answer_arrives_whole_and_in_order(self) -> None:
        """As messages or as a file. Its emoji count double where a limit is in UTF-16."""
        async with self._installed() as (gateway, _, chat):
            await gateway.start()
            for name, count in (("long", 1200), ("huge", 3000)):
                words = [f"{name}{number:04}" for number in range(count)]
                prose, code = " 🙂🙂 ".join(words[:-300]), "\n".join(words[-300:])
                gateway.model.script(f"cue-{name}", Say(f"{prose}\n\n```\n{code}\n```"))
                chat.say(f"cue-{name}")
                await _sees_anywhere(chat, words[-1])
                shown = re.findall(rf"{name}\d{{4}}", _everything(chat))
                assert shown[-count:] == words  # A preview may come first.

    async def test_a_file_and_a_picture_reach_the_agent(self) -> None:
        """Byte for byte, and under the file's own name."""
        async with self._installed("files in") as (gateway, _, chat):
            gateway.model.script("[Attached file", Say("got-it"))
            await gateway.start()
            chat.send_file("notes.bin", data := bytes(range(256)))
            await chat.sees("got-it")
            chat.send_file("dot.png", _PICTURE, kind="image")
            await chat.until(lambda: _count(chat, "got-it") == 2, "the second answer")
            prompts = "\n".join(call.text for call in gateway.model.calls_for("[Attached file"))
            first, second = map(Path, re.findall(r"\[Attached file: (.*)\]", prompts))
            assert (first.name, first.read_bytes()) == ("notes.bin", data)
            assert second.read_bytes() == _PICTURE

    async def test_the_agents_reply_and_files_reach_the_chat_and_the_history(self) -> None:
        """A file may come as a link, which the stand-in then follows."""
        files = {"report 1.txt": b"one\ntwo\n", "dot.png": _PICTURE}
        async with self._installed("files out") as (gateway, _, chat):
            for name, data in files.items():
                (gateway.workspace / name).write_bytes(data)
            reply = Tool("mcp__gateway__reply", {"text": "an-aside", "files": [*files]})
            gateway.model.script("cue-send", reply, Say("all-sent"))
            await gateway.start()
            chat.say("cue-send")
            await chat.sees("all-sent")
            await chat.until(lambda: len(_files(chat)) == len(files), "the files")
            assert (_files(chat), _count(chat, "an-aside")) == ([*files.values()], 1)
            session = (await gateway.session(state="idle"))["id"]
            assert "an-aside" in str(await gateway.call("sessions.history", session=session))

    async def test_a_button_works_once_and_across_a_restart(self) -> None:
        """A second press is told that it came too late."""
        async with self._installed("buttons", restarts=True) as (gateway, platform, chat):
            run = Tool("Bash", {"command": "echo once >> ran"})
            gateway.model.script("cue-run", run, Say("it-ran"))
            await gateway.start()
            chat.say("cue-run")
            card = await chat.offered("Allow", about="echo once >> ran")
            as_it_was = copy(card)
            await _settle(chat)
            await gateway.kill()
            await gateway.start()
            await chat.press(as_it_was, "Allow")
            await chat.sees("it-ran")
            if "edits" not in self.cannot:
                await chat.until(lambda: not card.buttons, "the buttons to go")
            await chat.press(as_it_was, "Allow")
            toasts = platform.views[chat.id].toasts
            await chat.until(lambda: chat.shown("expired") or "expired" in str(toasts), "a refusal")
            assert (gateway.workspace / "ran").read_text() == "once\n"

    async def test_a_redelivered_message_is_answered_once(self) -> None:
        """Also if the second delivery comes after a restart."""
        async with self._installed("redelivery", restarts=True) as (gateway, platform, chat):
            await gateway.start()
            message = chat.say("/start")
            platform.redeliver(chat, message)
            await _settle(chat)
            await gateway.stop()
            await gateway.start()
            platform.redeliver(chat, message)
            await _settle(chat)
            assert _count(chat, _WELCOME) == 1

    async def test_what_is_sent_during_downtime_is_answered_in_order(self) -> None:
        """And what was answered before it is not answered again."""
        async with self._installed("downtime", restarts=True) as (gateway, _, chat):
            await gateway.start()
            chat.say("/rename before")
            await chat.sees("Renamed")
            await gateway.stop()
            for title in ("first", "second"):
                chat.say(f"/rename {title}")
            await gateway.start()
            await _settle(chat)
            assert (_count(chat, "Renamed"), (await gateway.session())["title"]) == (3, "second")

    async def test_a_rate_limit_is_obeyed_and_costs_no_message(self) -> None:
        """After the pause, a burst stays within the platform's limits."""
        news = [f"news-{number}" for number in range(5)]
        async with self._installed("rate limits") as (gateway, platform, chat):
            await gateway.start()
            platform.limit_next_send(2)
            began = time.monotonic()
            for text in news:
                await _notify(gateway, chat, text)
            await chat.sees(news[-1])
            assert [message.text for message in chat.messages] == news
            assert chat.messages[0].at - began >= 2

    async def test_a_send_of_unknown_outcome_is_never_repeated_unmarked(self) -> None:
        """For a notice and for an answer, since a platform may send those in different ways."""
        async with self._installed("unknown outcomes") as (gateway, platform, chat):
            await gateway.start()
            platform.lose_next_reply()
            await _notify(gateway, chat, "a-notice")
            await _settle(chat)
            platform.lose_next_reply()
            chat.say("/start")
            await _settle(chat)
            for text in ("a-notice", _WELCOME):
                _, *repeats = chat.shown(text)
                assert all(POSSIBLE_REPEAT in repeat.text for repeat in repeats)
                assert len(repeats) <= ("exactly once" in self.cannot)

    async def test_a_stranger_gets_a_code_and_nothing_else_until_paired(self) -> None:
        """What they wrote before is not run later, even after a restart."""
        async with self._installed("strangers", restarts=True) as (gateway, platform, _):
            stranger = platform.dm(1, allowed=False)
            await gateway.start()
            stranger.say("/start")
            offer = await stranger.sees("gateway pair")
            paired = await gateway.cli("pair", re.findall(r"gateway pair ([\w-]+)", offer.text)[0])
            assert paired.code == 0, paired
            await stranger.sees("You are in")
            await gateway.stop()
            await gateway.start()
            await _settle(stranger)
            assert _count(stranger, _WELCOME) == 0

    async def test_an_answer_pings_nobody(self) -> None:
        """Neither in prose nor in code."""
        async with self._installed("pings") as (gateway, platform, _):
            group, pings = platform.group(), " ".join(platform.ways_to_ping())
            gateway.model.script(
                "cue-ping", Say(f"{pings}\n\n`{pings}`\n\n```\n{pings}\n```\nthe-end")
            )
            await gateway.start()
            group.say("cue-ping")
            await group.sees("the-end")
            assert list(platform.pinged()) == []

    @contextlib.asynccontextmanager
    async def _installed(
        self, needs: Feature | None = None, *, restarts: bool = False
    ) -> AsyncIterator[tuple[Installation, StandIn, Chat]]:
        assert set(self.cannot) <= set(get_args(Feature)), "`cannot` names an unknown feature"
        if needs and needs in self.cannot:
            pytest.skip(f"{needs}: {self.cannot[needs]}")
        async with ModelAPI() as model, self.stand_in() as platform, Installation(model) as gateway:
            platform.install(gateway)
            try:
                yield gateway, platform, platform.dm()
                # A restart forgets the recent calls, and so may meet a rate limit.
                assert restarts or list(platform.refused()) == []
            finally:
                print(gateway.log)


async def _settle(chat: Chat) -> None:
    """A chat is served in order, so once this is answered, all that came before has been."""
    missing = f"mark{time.monotonic_ns()}"
    chat.say(f"/file {missing}")
    await chat.sees(missing)


async def _notify(gateway: Installation, chat: Chat, text: str) -> None:
    (channel,) = gateway.config["channels"]
    await gateway.call("send", to=f"{channel}:{chat.id}", text=text, notice=True)


async def _sees_anywhere(chat: Chat, text: str) -> None:
    await chat.until(lambda: text in _everything(chat), repr(text))


def _count(chat: Chat, text: str) -> int:
    return sum(not message.silent for message in chat.shown(text))


def _files(chat: Chat) -> list[bytes]:
    return [message.file[1] for message in chat.messages if message.file]


def _everything(chat: Chat) -> str:
    """The texts that rang, and the files."""
    shown = (m for m in chat.messages if m.file or not m.silent)
    return "\n".join(m.file[1].decode() if m.file else m.text for m in shown)
