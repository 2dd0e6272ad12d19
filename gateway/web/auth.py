"""Who gets in: the checks on a request's host, origin, key and rate."""

import hashlib
import ipaddress
from dataclasses import dataclass

from aiohttp import web

from gateway.base.request_limiter import RequestLimiter
from gateway.config.model import ADMINS_CHAT, API_CHANNEL, HttpSettings
from gateway.contract.extension import NotFound
from gateway.contract.messages import Sender
from gateway.contract.views import Address
from gateway.inbox.keys import key_sender
from gateway.sessions.manager import SessionManager
from gateway.sessions.session import Session
from gateway.web.responses import HttpError


@dataclass(frozen=True, slots=True)
class Caller:
    """Whoever holds one of the keys."""

    key_name: str | None  #: None for the admin key.
    sender: Sender
    agents: tuple[str, ...] = ()  #: The agents that a named key is limited to.

    @property
    def admin(self) -> bool:
        return self.key_name is None

    def sees(self, at: Address, agent: str) -> bool:
        """A child is in the chat of its parent's agent, so the key must have both."""
        is_shared = at.channel == API_CHANNEL and ADMINS_CHAT not in at.chat
        return self.admin or (is_shared and {agent, at.chat.partition(".")[0]} <= set(self.agents))

    async def session(self, sessions: SessionManager, session_id: str) -> Session:
        """One that the key does not see is as if it did not exist."""
        session = await sessions.get(session_id)
        if not self.sees(session.record.address, session.record.agent):
            raise NotFound(f"There is no session {session_id}.")
        return session


class Authenticator:
    def __init__(self, settings: HttpSettings) -> None:
        self._requests, self._guesses = RequestLimiter(), RequestLimiter()
        self.apply(settings)

    def apply(self, settings: HttpSettings) -> None:
        self._per_minute = settings.requests_per_minute
        keys = [(settings.admin_key, Caller(None, key_sender(None, settings.admin_key)))]
        for name, scoped in settings.keys.items():
            keys.append((scoped.key, Caller(name, key_sender(name, scoped.key), scoped.agents)))
        # A look-up by digest takes no longer for a guess that is nearly right.
        self._callers = {_digest(key.get_secret_value()): caller for key, caller in keys}

    def identify(self, request: web.Request) -> Caller | None:
        scheme, _, key = request.headers.get("Authorization", "").partition(" ")
        return self._callers.get(_digest(key)) if scheme.lower() == "bearer" and key else None

    def admit(self, request: web.Request) -> Caller:
        _refuse_other_sites(request)
        # Before the key is looked at, or the answer would still tell a good guess from a bad one.
        self._check(self._guesses, request.remote, "wrong keys from your address")
        if not (caller := self.identify(request)):
            if "Authorization" not in request.headers:
                raise unauthorized('This needs a key, sent as "Authorization: Bearer KEY".')
            self._guesses.record(request.remote, self._per_minute)
            raise unauthorized('That is not a key of this gateway, sent as "Bearer KEY".')
        self._check(self._requests, caller.key_name, "requests")
        self._requests.record(caller.key_name, self._per_minute)
        return caller

    def _check(self, limiter: RequestLimiter, client: object, what: str) -> None:
        if seconds := limiter.delay(client, self._per_minute):
            message = f"More than {self._per_minute} {what} a minute. Try again in {seconds} s."
            raise HttpError(429, message, {"Retry-After": str(seconds)})


def unauthorized(message: str) -> HttpError:
    return HttpError(401, message, {"WWW-Authenticate": "Bearer"})


def refuse_other_names(request: web.Request, own_name: str) -> None:
    """For a loopback port. Any site can point its own name at loopback, but not these names."""
    host = request.headers.get("Host", own_name).lower()
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    try:
        ipaddress.ip_address(name)
    except ValueError:
        if name not in ("localhost", own_name.lower()):
            advice = "Use localhost or an IP address. A proxy must send one as Host."
            raise HttpError(421, f"This port does not answer to that name. {advice}") from None


def _refuse_other_sites(request: web.Request) -> None:
    """Browsers name the page behind a request in one of these headers. Programs send neither."""
    headers = request.headers
    if site := headers.get("Sec-Fetch-Site"):
        own = site in ("same-origin", "none")
    else:
        own = "Origin" not in headers or headers["Origin"].partition("://")[2] == request.host
    if not own:
        raise HttpError(403, "Requests from other sites' pages are refused.")


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.strip().encode(errors="surrogateescape")).digest()
