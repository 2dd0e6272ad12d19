"""One Discord bot, as the gateway drives it."""

import asyncio
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from gateway.api import (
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
from gateway_discord import checks, outbound
from gateway_discord.interactions import RecentCommands
from gateway_discord.receiver import receive
from gateway_discord.render import render
from gateway_discord.rest import ApiRefusal, Forbidden, Json, RestClient
from gateway_discord.roles import roles_in
from gateway_discord.settings import DiscordSettings

_CHANNEL = "/channels/{channel_id}"
_MESSAGE = _CHANNEL + "/messages/{message_id}"
_UNKNOWN_MESSAGE, _THREAD_ARCHIVED = 10008, 50083


class DiscordChannel(Channel):
    limits = Limits(
        upload_bytes=10 * 2**20,
        download_bytes=25 * 2**20,
        typing_every=8,
        edits=True,
        deduplicates=True,
    )

    def __init__(self, settings: DiscordSettings) -> None:
        self._settings = settings
        self._rest = RestClient(settings)
        self._commands = RecentCommands()

    async def run(self, inlet: Inlet) -> None:
        await receive(self._rest, inlet, self._settings, self._commands)

    def render(self, markdown: str) -> Sequence[Part]:
        return render(markdown)

    def rates(self, chat: str) -> Sequence[Rate]:
        """Of Discord's 50 calls a second, the rest are left for typing and for history."""
        return Rate("all", 30, 1), Rate(f"chat:{chat}", 5, 5)

    async def send(self, chat: str, message: Outgoing) -> str:
        file = await read_upload(message.file) if message.file else None
        try:
            sent = await self._post(chat, outbound.new_message(chat, message), file)
        except Unreachable as error:
            commands = self._commands.of(chat)
            # A command is no way round Attach Files in a channel that takes the bot's text.
            if file and isinstance(error, Forbidden) and not any(c.sent for c in commands):
                raise Refused("Discord: the bot lacks Attach Files in this channel") from None
            if not commands:
                raise
            return await commands[-1].send(outbound.follow_up(message), file)
        for command in self._commands.of(chat):
            command.answered()
        return sent

    async def _post(self, chat: str, body: Json, file: tuple[str, bytes] | None) -> str:
        post = partial(self._rest.call, "POST", _CHANNEL + "/messages", file=file, channel_id=chat)
        try:
            sent = await post(json=body)
        except (Refused, Unreachable):
            # Replying takes a permission of its own, and some messages cannot be replied to.
            if not body.pop("message_reference", None):
                raise
            sent = await post(json=body)
        return str(sent["id"])

    async def edit(self, chat: str, message_id: str, part: Part, buttons: Buttons) -> None:
        await self._act_on_message(
            "PATCH", _MESSAGE, chat, message_id, outbound.content(part, buttons)
        )

    async def delete(self, chat: str, message_id: str) -> None:
        try:
            await self._act_on_message("DELETE", _MESSAGE, chat, message_id)
        except ApiRefusal as error:
            if error.code != _UNKNOWN_MESSAGE:
                raise

    async def typing(self, chat: str) -> None:
        await self._rest.call("POST", _CHANNEL + "/typing", channel_id=chat)

    async def react(self, chat: str, message_id: str, emoji: str) -> None:
        path = _MESSAGE + "/reactions/{emoji}/@me"
        await self._act_on_message("PUT", path, chat, message_id, emoji=emoji)

    async def _act_on_message(
        self,
        method: str,
        path: str,
        chat: str,
        message_id: str,
        body: Json | None = None,
        **fields: str,
    ) -> None:
        """An archived thread is reopened first, which Discord does by itself only for a send."""
        if not message_id.isdecimal():
            raise Refused(f"{message_id!r} is not the id of a Discord message")
        for command in self._commands.of(chat):
            if path == _MESSAGE and message_id in command.sent:
                return await command.change(method, message_id, body)
        fields |= {"channel_id": chat, "message_id": message_id}
        call = partial(self._rest.call, method, path, json=body, query=None, file=None, **fields)
        try:
            await call()
        except ApiRefusal as error:
            if error.code != _THREAD_ARCHIVED:
                raise
            await self._rest.call("PATCH", _CHANNEL, json={"archived": False}, channel_id=chat)
            await call()

    async def download(self, attachment: Attachment, target: Path) -> None:
        try:
            data = await self._rest.fetch(attachment.ref)
        except (Refused, Unreachable):
            raise Refused(f"Discord no longer offers {attachment.name}") from None
        await asyncio.to_thread(target.write_bytes, data)

    async def direct_chat(self, user: str) -> str:
        opened = await self._rest.call("POST", "/users/@me/channels", json={"recipient_id": user})
        return str(opened["id"])

    async def roles(self, chat: str, user: str) -> Sequence[str]:
        return await roles_in(self._rest, chat, user) if self._settings.allow_roles else ()

    async def check(self) -> Sequence[Finding]:
        return await checks.check(self._rest)

    async def close(self) -> None:
        await self._rest.close()
