"""One Slack app, as the gateway drives it."""

import warnings
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from gateway.api import (
    POSSIBLE_REPEAT,
    Attachment,
    Buttons,
    Channel,
    Finding,
    Inlet,
    Limits,
    Outgoing,
    Part,
    Rate,
    Refused,
    Unreachable,
    read_upload,
)
from gateway_slack import checks, outbound
from gateway_slack.chats import CLOCK_SKEW, SlackChat, position, ts_at
from gateway_slack.client import Client, Json, ignoring
from gateway_slack.receiver import receive
from gateway_slack.settings import SlackSettings

T = TypeVar("T")

# Its successor is only for apps that are declared as agents, so the log's reader could do nothing.
warnings.filterwarnings("ignore", "assistant.threads.setStatus is deprecated")

_BAD_BLOCKS = ("invalid_blocks", "msg_blocks_too_long", "msg_too_long")
#: Slack takes a reaction by its name alone.
_REACTIONS = {
    "👍": "+1",
    "👎": "-1",
    "👀": "eyes",
    "🎉": "tada",
    "✅": "white_check_mark",
    "❌": "x",
    "⚠": "warning",
    "🔥": "fire",
    "❤": "heart",
    "🙏": "pray",
    "🤔": "thinking_face",
    "👌": "ok_hand",
    "🚀": "rocket",
}


class SlackChannel(Channel):
    limits = Limits(
        upload_bytes=50 * 2**20,
        download_bytes=50 * 2**20,
        typing_every=60,
        edits=True,
        deduplicates=True,
        quotes=False,
        command_prefix=outbound.COMMAND_PREFIX,
    )

    def __init__(self, settings: SlackSettings) -> None:
        self._client = Client(settings)
        self._sharing: dict[str, tuple[str, str]] = {}  # By chat: a message's key, and its file.
        self._inlet: Inlet | None = None

    async def run(self, inlet: Inlet) -> None:
        self._inlet = inlet
        await receive(self._client, inlet)

    def render(self, markdown: str) -> Sequence[Part]:
        return outbound.render(markdown)

    def rates(self, chat: str) -> Sequence[Rate]:
        """A conversation takes about a post a second, and a workspace 50 edits a minute."""
        channel = SlackChat.parse(chat).channel
        return Rate(f"channel:{channel}", 3, 3), Rate("edits", 8, 10, edits_only=True)

    async def send(self, chat: str, message: Outgoing) -> str:
        to = SlackChat.parse(chat)
        if message.file:
            return await self._share(to, message, message.file)
        metadata = outbound.metadata(message)
        if (since := message.unsure_since) and (ts := await self._find(to, metadata, since)):
            return ts
        notes = self._hints(to, message.part, message.buttons)
        if since:  # What history does not show yet may still be on its way.
            notes.append(POSSIBLE_REPEAT)

        async def post(plain: bool) -> str:
            posted = await self._client.call(
                "chat.postMessage",
                channel=to.channel,
                thread_ts=to.thread_ts,
                metadata=metadata,
                # With previews on, Slack would fetch any address that an agent writes.
                unfurl_links=False,
                unfurl_media=False,
                **outbound.content(message.part, message.buttons, notes, plain=plain),
            )
            return str(posted["ts"])

        return await _formatted_or_plain(post)

    def _hints(self, chat: SlackChat, part: Part, buttons: Buttons) -> list[str]:
        commands = self._inlet.commands if self._inlet else {}
        return outbound.hints(part, buttons, commands, threaded=bool(chat.thread_ts))

    async def _find(self, chat: SlackChat, metadata: Json, since: float) -> str | None:
        with suppress(Refused, Unreachable):
            for message in await self._client.messages(chat, ts_at(position(since - CLOCK_SKEW))):
                if outbound.payload_of(message).get("key") == metadata["event_payload"]["key"]:
                    return str(message["ts"])
        return None

    async def _share(self, to: SlackChat, message: Outgoing, file: Path) -> str:
        """Returns the file's id, since its message is made only later. It can have no metadata."""
        key, file_id = self._sharing.get(to.id, ("", ""))
        if key == message.key and await self._is_shared(file_id):
            return self._sharing.pop(to.id)[1]
        name, data = await read_upload(file)
        slot = await self._client.call(
            "files.getUploadURLExternal", filename=name, length=len(data)
        )
        await self._client.upload(slot["upload_url"], data)
        self._sharing[to.id] = message.key, slot["file_id"]
        await self._client.call(
            "files.completeUploadExternal",
            files=[{"id": slot["file_id"], "title": name}],
            channel_id=to.channel,
            thread_ts=to.thread_ts,
            initial_comment=POSSIBLE_REPEAT if message.unsure_since else None,
        )
        return self._sharing.pop(to.id)[1]

    async def _is_shared(self, file_id: str) -> bool:
        with suppress(Refused):
            shares = (await self._client.call("files.info", file=file_id))["file"].get("shares", {})
            return any(shares.values())
        return False

    async def edit(self, chat: str, message_id: str, part: Part, buttons: Buttons) -> None:
        to = SlackChat.parse(chat)
        at, notes = {"channel": to.channel, "ts": message_id}, self._hints(to, part, buttons)
        await _formatted_or_plain(
            lambda plain: self._client.call(
                "chat.update", **at, **outbound.content(part, buttons, notes, plain=plain)
            )
        )

    async def delete(self, chat: str, message_id: str) -> None:
        with ignoring("message_not_found"):
            await self._client.call(
                "chat.delete", channel=SlackChat.parse(chat).channel, ts=message_id
            )

    async def typing(self, chat: str) -> None:
        await self._set_status(SlackChat.parse(chat), "is working…")

    async def clear_typing(self, chat: str) -> None:
        await self._set_status(SlackChat.parse(chat), "")

    async def _set_status(self, chat: SlackChat, status: str) -> None:
        """Only a thread has a status. It would stay for two minutes."""
        if chat.thread_ts:
            at = {"channel_id": chat.channel, "thread_ts": chat.thread_ts}
            await self._client.call("assistant.threads.setStatus", **at, status=status)

    async def react(self, chat: str, message_id: str, emoji: str) -> None:
        if not (name := _REACTIONS.get(emoji.replace("\ufe0f", ""))):
            raise Refused(f"on Slack, the reactions are: {' '.join(_REACTIONS)}")
        channel = SlackChat.parse(chat).channel
        with ignoring("already_reacted"):
            await self._client.call(
                "reactions.add", channel=channel, timestamp=message_id, name=name
            )

    async def download(self, attachment: Attachment, target: Path) -> None:
        await self._client.download(attachment, target, self.limits.download_bytes)

    async def direct_chat(self, user: str) -> str:
        return str((await self._client.call("conversations.open", users=user))["channel"]["id"])

    async def check(self) -> Sequence[Finding]:
        return await checks.check(self._client)

    async def close(self) -> None:
        await self._client.http.close()


async def _formatted_or_plain(call: Callable[[bool], Awaitable[T]]) -> T:
    """Slack turns each heading and rule into a block, and takes only 50 of those."""
    with ignoring(*_BAD_BLOCKS):
        return await call(False)
    return await call(True)
