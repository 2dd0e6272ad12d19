"""What was said lately. An event names the message that it quotes, and no call gives its text."""

from contextlib import suppress
from dataclasses import dataclass

from gateway.api import Incoming, Inlet, Quote, RecentValues, StoreError

_MAX_MESSAGES = 500
_MAX_OWN_IDS = 200
_BOT = "the bot"
_UNKNOWN = "(LINE does not pass on the quoted message.)"


@dataclass(frozen=True, slots=True)
class _Said:
    quote: Quote
    token: str | None = None  #: With this, the bot can quote it.


class Quotes:
    """Texts are only in memory. Which messages are the bot's is stored, as a quote addresses it."""

    def __init__(self, inlet: Inlet) -> None:
        self._said: dict[str, _Said] = {}
        self._own = RecentValues(inlet, "sent", _MAX_OWN_IDS)  # The id that `send` gave for each.

    def received(self, message: Incoming, token: str | None) -> None:
        quote = Quote(message.sender.name, message.text, message.attachments, message.id)
        self._keep(message.id, _Said(quote, token))

    async def sent(self, ids: list[str], text: str) -> None:
        """One message of the gateway, as several of LINE. It goes by the last id."""
        self._keep(ids[-1], _Said(Quote(_BOT, text, id=ids[-1])))
        with suppress(StoreError):
            await self._own.put(dict.fromkeys(ids, ids[-1]))

    async def find(self, message_id: str) -> tuple[Quote, bool]:
        """The quoted message, and whether it is the bot's."""
        own = (await self._own.all()).get(message_id)
        if said := self._said.get(own or message_id):
            return said.quote, bool(own)
        return Quote(_BOT if own else "someone", _UNKNOWN, id=own or message_id), bool(own)

    def token(self, message_id: str | None) -> str | None:
        return self._said[message_id].token if message_id in self._said else None

    def forget(self, message_id: str) -> None:
        self._said.pop(message_id, None)

    def _keep(self, message_id: str, said: _Said) -> None:
        self._said[message_id] = said
        if len(self._said) > _MAX_MESSAGES:
            del self._said[next(iter(self._said))]
