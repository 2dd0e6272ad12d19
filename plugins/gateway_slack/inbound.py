"""Slack's messages, as the gateway's."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from functools import partial

from gateway.api import (
    ChannelError,
    Incoming,
    Inlet,
    Names,
    Quote,
    Refused,
    Sender,
    Unreachable,
    is_command,
)
from gateway_slack import content, outbound
from gateway_slack.chats import SlackChat
from gateway_slack.client import Client, Json

_WRITTEN_BY_PEOPLE = (None, "file_share", "me_message", "thread_broadcast")
_LONG_PASTE = 3500  # The apps split a text at about 4,000 characters.
_MAX_NAMED = 3  # Each name may take a call, and the event has yet to be acknowledged.
_MAX_STARTERS = 200
_STARTER_TIMEOUT = 2.0


def chat_of(channel: str, message: Json) -> SlackChat:
    """Where a message shows. One that has replies names itself as its thread."""
    thread_ts = message.get("thread_ts")
    return SlackChat(channel, thread_ts if thread_ts != message["ts"] else None)


class Inbound:
    def __init__(self, client: Client, inlet: Inlet, bot: str) -> None:
        """`bot` is the bot's user id."""
        self._client, self._inlet, self._bot = client, inlet, bot
        self._names = Names()
        self._starters: dict[SlackChat, Json | None] = {}

    def is_own(self, message: Json) -> bool:
        return message.get("user") == self._bot

    def _is_from_person(self, message: Json) -> bool:
        is_bots = message.get("bot_id") or message.get("user") in (None, self._bot, "USLACKBOT")
        return message.get("subtype") in _WRITTEN_BY_PEOPLE and not is_bots

    async def sender(self, user: str) -> Sender:
        return Sender(user, await self._names.of(user, partial(self._look_up, user)))

    async def read(
        self, channel: str, message: Json, revision: str | None, *, in_known_thread: bool
    ) -> list[Incoming]:
        """The message, followed by those that it forwards. A bot's gives nothing."""
        if not self._is_from_person(message):
            return []
        chat, text = chat_of(channel, message), message.get("text", "")
        files, words = content.files(message), content.words(text, {})
        is_ours = is_command(content.with_slash(words), self._inlet)
        item = Incoming(
            id=message["ts"],
            chat=chat.id,
            sender=Sender(message["user"], message["user"]),
            text=words,
            sent_at=float(revision or message["ts"]),
            private=chat.is_direct,
            addressed=is_ours or self._bot in content.mentioned(text),
            threaded=bool(chat.thread_ts),
            parent=channel if chat.thread_ts else None,
            attachments=files,
            revision=revision,
            continues=len(text) > _LONG_PASTE,
            unreadable=len(files) < len(message.get("files", ())),
        )
        if not (item.private or self._inlet.allows(item.sender)):
            return [item]  # The talk of a busy channel must cost no calls.
        sender = await self.sender(item.sender.id)
        item = replace(
            item, sender=sender, text=await self._as_command(chat, await self._words(text))
        )
        if chat.thread_ts:
            item = await self._in_thread(item, chat, message, in_known_thread)
        elif item.addressed and not (chat.is_direct or is_command(item.text, self._inlet)):
            item = replace(item, chat=SlackChat(channel, item.id).id, parent=channel, threaded=True)
        shares = [] if revision else _shares(message)
        forwards = [await self._forward(item, *each) for each in enumerate(shares, 1)]
        has_own = item.text or message.get("files")
        return [item, *forwards] if has_own or not forwards else forwards

    async def _as_command(self, chat: SlackChat, text: str) -> str:
        """With its slash, if it is one. "!important is overriding my CSS" is none."""
        command = content.with_slash(text)
        if command == text or command.startswith("//") or is_command(command, self._inlet):
            return command
        skills = {**await self._inlet.skills(chat.channel), **await self._inlet.skills(chat.id)}
        name, *rest = command[1:].split()
        return command if name in skills or not rest else text

    async def _in_thread(
        self, item: Incoming, chat: SlackChat, message: Json, is_known: bool
    ) -> Incoming:
        """Raises rather than guess the chat: a repeat that went to another would run twice."""
        if self._bot in (message.get("parent_user_id"), message.get("root", {}).get("user")):
            item, may_be_card = replace(item, addressed=True), not is_known
        elif chat.is_direct or item.addressed:
            may_be_card = False
        else:
            return item
        try:
            starter = await self._starter(chat)
        except (ChannelError, TimeoutError):
            if may_be_card:
                raise
            return item
        if not starter:
            return item
        quote = await self._quote(starter)
        # A thread is Slack's only kind of reply, and a card takes one as its answer.
        if may_be_card and outbound.payload_of(starter).get("card"):
            return replace(item, chat=chat.channel, parent=None, threaded=False, quote=quote)
        return replace(item, starter=quote)

    async def _starter(self, chat: SlackChat) -> Json | None:
        if chat not in self._starters:
            if len(self._starters) >= _MAX_STARTERS:
                self._starters.clear()
            found = None
            with suppress(Refused, Unreachable):
                async with asyncio.timeout(_STARTER_TIMEOUT):
                    page = await self._client.call(
                        "conversations.history",
                        channel=chat.channel,
                        oldest=chat.thread_ts,
                        latest=chat.thread_ts,
                        inclusive=True,
                        include_all_metadata=True,
                    )
                found = next(iter(page["messages"]), None)
            self._starters[chat] = found
        return self._starters[chat]

    async def _quote(self, message: Json) -> Quote:
        author = message.get("username") or (await self.sender(message.get("user", ""))).name
        text = await self._words(content.shown_text(message))
        return Quote(author, text, content.files(message), message["ts"])

    async def _forward(self, item: Incoming, number: int, share: Json) -> Incoming:
        files = content.files(share)
        return replace(
            item,
            id=f"{item.id}+{number}",
            text=await self._words(share.get("text") or share.get("fallback") or ""),
            attachments=files,
            unreadable=len(files) < len(share.get("files", ())),
            forwarded_from=share.get("author_name") or "someone",
            quotable=False,
        )

    async def _words(self, text: str) -> str:
        others = [user for user in content.mentioned(text) if user != self._bot][:_MAX_NAMED]
        names = {user: (await self.sender(user)).name for user in others}
        return content.words(text, names | {self._bot: ""})

    async def _look_up(self, user: str) -> str:
        found = (await self._client.call("users.info", user=user))["user"]
        return str(found.get("profile", {}).get("display_name") or found.get("real_name") or "")


def _shares(message: Json) -> list[Json]:
    return [each for each in message.get("attachments", ()) if each.get("is_share")]
