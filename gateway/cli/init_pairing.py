"""Pairing before there is a gateway: listen to the bot, and ask the operator who wrote."""

import asyncio
import contextlib
import logging
import uuid
from collections.abc import Mapping
from typing import Any

import click

from gateway.base.events import EventBus
from gateway.base.markdown import shorten
from gateway.base.printable import printable
from gateway.base.redaction import Redactor
from gateway.channels.channels import Channels
from gateway.cli.output import say
from gateway.config.model import Config
from gateway.contract.channel import ChannelError
from gateway.contract.messages import Incoming, Outgoing, Press, Sender

_PAIRING_TIMEOUT = 600.0
_SEND_TIMEOUT = 15.0
_ACKNOWLEDGE_DELAY = 0.5
_MAX_WAITING = 100
_WELCOME = "You are paired. Write again once the gateway runs. {}help then lists the commands."


def pair_first_user(config: Config) -> Sender | None:
    """The first person whom the operator recognises on the one channel. None if they give up."""
    say("Now write anything to the bot, in private. Ctrl-C skips this step.", err=True)
    logging.getLogger().addHandler(logging.NullHandler())  # A library's errors may quote the token.
    inlet = PairingInlet(config)
    with asyncio.Runner() as runner:
        try:
            runner.run(inlet.open())
            while True:
                message = runner.run(inlet.next_new_sender())
                sender, text = message.sender, shorten(message.text, 60)
                question = f"{sender.name[:60]!r} (id {sender.id}) wrote {text!r}. Is that you?"
                if click.confirm(printable(question), err=True):
                    runner.run(inlet.welcome(message.chat))
                    return sender
                say("Still listening.", err=True)
        except (KeyboardInterrupt, TimeoutError):
            say("\nPairing is skipped.", err=True)
            return None
        finally:
            runner.run(inlet.close())


class PairingInlet:
    """An `Inlet` that serves nobody and stores nothing."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._redact = Redactor()
        self._redact.add(config.secrets)
        self._first_messages: asyncio.Queue[Incoming] = asyncio.Queue(_MAX_WAITING)
        self._seen_senders: set[str] = set()
        self._memory: dict[str, Any] = {}
        self._trouble = ""
        self._channels = Channels(EventBus(), self._redact)

    async def open(self) -> None:
        await self._channels.apply(self._config, lambda _: self)

    async def close(self) -> None:
        await self._channels.close()

    async def next_new_sender(self) -> Incoming:
        message = await asyncio.wait_for(self._first_messages.get(), _PAIRING_TIMEOUT)
        # The question to the operator stops the loop. A greeting that the platform counted as
        # unread meanwhile would reach the agent later.
        await asyncio.sleep(_ACKNOWLEDGE_DELAY)
        return message

    async def welcome(self, chat: str) -> None:
        (running,) = self._channels.configured()
        with contextlib.suppress(ChannelError, TimeoutError):
            text = _WELCOME.format(running.channel.limits.command_prefix)
            message = Outgoing(key=uuid.uuid4().hex, part=running.channel.render(text)[0])
            await asyncio.wait_for(running.channel.send(chat, message), _SEND_TIMEOUT)

    @property
    def commands(self) -> Mapping[str, str]:
        return {}

    async def skills(self, chat: str) -> Mapping[str, str]:
        return {}

    async def receive(self, *messages: Incoming) -> None:
        for message in messages:
            for_us = message.private or message.addressed
            if (
                for_us
                and message.sender.id not in self._seen_senders
                and not self._first_messages.full()
            ):
                self._seen_senders.add(message.sender.id)
                self._first_messages.put_nowait(message)

    async def press(self, press: Press) -> str:
        return "The gateway is being set up."

    async def moved(self, old: str, new: str) -> None:
        """No chat is on record yet."""

    def reachable(self, chat: str) -> None:
        """No message waits yet."""

    def typing(
        self, chat: str, sender: Sender, *, private: bool = False, threaded: bool = False
    ) -> None:
        """There is no agent to start."""

    def allows(self, sender: Sender) -> bool:
        return False

    def heard(self) -> None:
        self._trouble = ""

    def trouble(self, reason: str) -> None:
        if reason != self._trouble:
            self._trouble = reason
            say(self._redact(reason), "yellow", err=True)

    async def alert(self, markdown: str, key: str) -> None:
        """There is no admin yet."""

    async def recall(self, key: str) -> Any:
        return self._memory.get(key)

    async def remember(self, key: str, value: Any) -> None:
        self._memory[key] = value
