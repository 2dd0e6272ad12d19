"""Who is allowed, and to do what. Every access check gets its answer here."""

import asyncio
import logging
import time
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import partial
from itertools import islice

from gateway.base.backoff import backoff
from gateway.base.markdown import escape
from gateway.channels.channels import Channels
from gateway.config.model import API_CHANNEL, LiveConfig
from gateway.contract.channel import ChannelError
from gateway.contract.extension import UserError
from gateway.contract.messages import Sender
from gateway.contract.settings import Permissions, is_looser
from gateway.contract.views import Address
from gateway.inbox import keys
from gateway.outbox.outbox import Outbox
from gateway.sessions.rights import Rights
from gateway.sessions.session import Session
from gateway.sessions.staleness import Staleness
from gateway.store import pairings, permission_limits, restores
from gateway.store.database import Connection, Database
from gateway.store.inbox import Body, InjectedPrompt, Item
from gateway.store.outbox import OutboxMessage
from gateway.store.pairings import Pairing
from gateway.store.sessions import SessionRecord

log = logging.getLogger(__name__)

_REPEAT_CODE_AFTER = 600
_REPEAT_REFUSAL_AFTER = 86400
_ROLES_TRUSTED_FOR = 60
_ROLE_ATTEMPTS = 8  # Two minutes, for a machine that has just woken and has no network yet.


class Access:
    """Knows people's rights, from the config, from pairings and from what admins have chosen."""

    def __init__(
        self, config: LiveConfig, db: Database, outbox: Outbox, channels: Channels
    ) -> None:
        self._config, self._db, self._outbox, self._channels = config, db, outbox, channels
        self._paired: list[Pairing] = []
        self._limits: dict[Address, Permissions] = {}
        self._restored_at = 0.0
        self.loaded = False  #: Until then, people who are paired would be taken for strangers.

    async def load(self) -> None:
        await self._load_pairings()
        self._limits = await self._db.read(permission_limits.every)
        self._restored_at = await self._db.read(restores.latest)
        self.loaded = True

    def allows(self, channel: str, sender: Sender, agent: str | None = None) -> bool:
        config = self._config.current
        if keys.is_key(sender):
            return keys.is_valid(sender, config.http, agent)
        settings = config.channels.get(channel)
        return settings is not None and (
            settings.allows(sender.id, sender.roles) or sender.id in self._paired_on(channel)
        )

    def admins(self, channel: str) -> tuple[str, ...]:
        settings = self._config.current.channels.get(channel)
        if not settings:
            return ()
        if settings.admins is not None:
            return settings.admins
        return (settings.allow_users or self._paired_on(channel))[:1]

    def users_of(self, agent: str, chosen_on: Collection[str]) -> frozenset[str] | None:
        """As `Gateway.users_of`. On the channels `chosen_on`, a group has been given the agent."""
        config = self._config.current
        users = {f"{API_CHANNEL}:{key}" for key in keys.ids_for(agent, config.http)}
        for channel, settings in config.channels.items():
            ids, usual = self.admins(channel), config.agents[config.agent_of(channel)]
            if channel in chosen_on or not config.agents[agent].allows_more_than(usual):
                if settings.allows_unlisted:
                    return None
                ids += (*settings.allow_users, *self._paired_on(channel))
            users.update(f"{channel}:{user}" for user in ids)
        return frozenset(users)

    @property
    def staleness(self) -> Staleness:
        after = self._config.current.limits.stale_after
        return Staleness(after=after, restored_at=self._restored_at)

    # For sessions

    def rights(self, record: SessionRecord) -> Rights:
        config, channel = self._config.current, record.channel
        rights = partial(
            Rights,
            allows=partial(self.allows, channel, agent=record.agent),
            admins=(*self.admins(channel), keys.ADMIN_KEY_ID),
            staleness=self.staleness,
        )
        if not (agent := config.agents.get(record.agent)):
            return rights()
        limit = self.limit_of(record.address) or agent.permissions
        usual = config.agents[config.agent_of(channel)]
        return rights(
            limit=agent.permissions if is_looser(limit, agent.permissions) else limit,
            # A key has its own list of agents.
            agent_is_restricted=channel != API_CHANNEL and agent.allows_more_than(usual),
            admin_commands=config.backends[agent.backend].admin_commands,
        )

    def limit_of(self, at: Address) -> Permissions | None:
        return self._limits.get(at)

    async def set_limit(self, at: Address, limit: Permissions | None) -> None:
        await self._db.write(permission_limits.put, at, limit)
        self._limits.pop(at, None)
        if limit:
            self._limits[at] = limit

    async def enforce(self, sessions: Iterable[Session]) -> None:
        """Hold sessions to the rights as they now are, without waiting for their next step."""
        for session in sessions:
            await session.refresh()

    # For the dispatcher

    async def admit(self, item: Item) -> Body:
        """An item's body, with its sender as they are now. A refusal is a `UserError`."""
        at, body = item.at, item.body
        if at.channel != API_CHANNEL and at.channel not in self._config.current.channels:
            log.warning("dropped %s: its channel is gone", item.key)
            raise UserError("")
        if not isinstance(body, InjectedPrompt):
            fresh = time.time() - item.created_at < _ROLES_TRUSTED_FOR
            sender = body.sender if fresh else await self._with_present_roles(at, body.sender)
            if self.allows(at.channel, sender):
                return body
            raise UserError(f"A message or a press was not acted on. {_why_barred(sender)}")
        if not body.on_behalf:
            return body
        sender = await self._with_present_roles(at, body.on_behalf)
        if self.allows(at.channel, sender):
            # In a chat of people, one of them answers what the agent asks.
            outside = keys.is_key(sender) and at.channel != API_CHANNEL
            return replace(body, on_behalf=None if outside else sender)
        log.warning("dropped %s: its sender is not allowed", item.key)
        if at.channel == API_CHANNEL:
            raise UserError(f"Not run. {_why_barred(sender)}")
        await self._outbox.post(at, _refusal_notice(at, body.author, sender))
        raise UserError("")

    async def _with_present_roles(self, at: Address, sender: Sender) -> Sender:
        """The roles that were stored with a schedule, or with any old work, may be gone."""
        running = self._channels.get(at.channel)
        if not running or keys.is_key(sender) or self.allows(at.channel, replace(sender, roles=())):
            return sender
        for pause in islice(backoff(1, 30), _ROLE_ATTEMPTS):
            try:
                async with running.calling(at.chat) as channel:
                    roles = await channel.roles(at.chat, sender.id)
            except ChannelError as error:
                log.warning("cannot look up the roles of %s: %s", sender.id, error)
                await asyncio.sleep(pause)
            else:
                return sender if roles is None else replace(sender, roles=tuple(roles))
        raise UserError(f"Something for {sender.name} was not run: their roles cannot be checked.")

    # Pairing

    def offer_pairing(self, db: Connection, at: Address, sender: Sender) -> None:
        if code := pairings.request(db, at, sender):
            text = (
                "This bot does not know you yet, so your message was not passed on. To let you in, "
                f"whoever runs it enters this on its machine:\n\n`gateway pair {code}`"
            )
            key = f"pairing:{code}:{int(time.time() // _REPEAT_CODE_AFTER)}"
            self._outbox.add(db, at, OutboxMessage(text, key=key, minor=True))

    async def pair(self, code: str) -> Pairing:
        pairing = await self._db.write(pairings.admit, code)
        await self._load_pairings()
        prefix = self._channels.limits(pairing.channel).command_prefix
        welcome = f"You are in. Send your message again, or {prefix}help to look around."
        await self._outbox.post(Address(pairing.channel, pairing.chat), OutboxMessage(welcome))
        return pairing

    async def revoke(self, user: str, channel: str | None) -> None:
        if not await self._db.write(pairings.revoke, user, channel):
            raise UserError(
                f"{user} is not paired. Anyone in allow_users is removed in the config."
            )
        await self._db.flush()
        await self._load_pairings()

    async def pairings(self) -> list[Pairing]:
        """The people who are paired, and those who wait to be."""
        return await self._db.read(pairings.everyone)

    async def _load_pairings(self) -> None:
        self._paired = [p for p in await self.pairings() if p.code is None]

    def _paired_on(self, channel: str) -> tuple[str, ...]:
        return tuple(pairing.user for pairing in self._paired if pairing.channel == channel)


def _refusal_notice(at: Address, author: str, sender: Sender) -> OutboxMessage:
    """Once a day, since a schedule may come up every minute."""
    day = int(time.time() // _REPEAT_REFUSAL_AFTER)
    text = f"⚠️ A prompt from {author} was not run. {_why_barred(sender)}"
    key = f"barred:{at.channel}:{at.chat}:{author}:{sender.id}:{day}"
    return OutboxMessage(escape(text), key=key)


def _why_barred(sender: Sender) -> str:
    if keys.is_key(sender):
        return "The HTTP key that asked for it has been changed or removed."
    return f"It is for {sender.name}, who is no longer allowed to use this bot."
