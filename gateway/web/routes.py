"""Routes: finding the one for a request, and reading its arguments."""

import asyncio
import json
import re
import uuid
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, get_args, get_origin

import pydantic_core
from aiohttp import web
from pydantic import ValidationError

from gateway.base.digests import digest
from gateway.base.serial import explain, well_formed
from gateway.base.tasks import Tasks, wait_for
from gateway.base.wording import size
from gateway.contract.extension import Params
from gateway.web.auth import Caller
from gateway.web.responses import HttpError

API = "/api/v1"
_MAX_BODY = 2**20
BYTES = "application/octet-stream"
#: For the `headers` of a route that uses `Call.id`.
IDEMPOTENT = {"Idempotency-Key": "Makes it safe to send the request again."}
_IDEMPOTENCY_KEY = re.compile(r"[ -~]{1,200}")
_BODY_TIMEOUT = 30.0


@dataclass(eq=False)
class Call:
    """A request that has been let in."""

    request: web.Request
    caller: Caller
    #: Raises `HttpError` once the key has been withdrawn, or the port is closing.
    verify: Callable[[], None]
    tasks: Tasks
    woken: asyncio.Event = field(default_factory=asyncio.Event)

    def id(self) -> str:
        """The same for each request of this caller with one Idempotency-Key, and else new."""
        if (key := self.request.headers.get("Idempotency-Key")) is None:
            return uuid.uuid4().hex
        if not _IDEMPOTENCY_KEY.fullmatch(key):
            raise HttpError(400, "An Idempotency-Key is 1 to 200 printable ASCII characters.")
        return digest(json.dumps([self.caller.key_name, key]), 32)

    async def pause(self, seconds: float) -> None:
        """Sleep until woken, but no longer than this."""
        await wait_for(self.woken, seconds)
        self.verify()

    async def shielded(self, work: Awaitable[object]) -> object:
        """Do something that the caller's hanging up must not leave half done."""

        async def attempt() -> object:
            try:
                return await work
            except Exception as error:  # It is for the caller to hear, not for the task's owner.
                return error

        result = await asyncio.shield(self.tasks.spawn(attempt(), "HTTP request"))
        if isinstance(result, Exception):
            raise result
        return result


@dataclass(frozen=True, kw_only=True)
class Route:
    name: str
    description: str
    method: str
    path: str
    params: type[Params]
    #: Returns a response, or data to be sent as JSON.
    handle: Callable[[Call, Any], Awaitable[object]]
    admin_only: bool = True
    takes_bytes: bool = False  #: The body holds no arguments, and is for `handle` to read.
    #: For the OpenAPI document: what request headers mean, and any responses but plain JSON.
    headers: Mapping[str, str] = field(default_factory=dict)
    responses: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def segments(self) -> list[str]:
        return self.path.split("/")[1:]

    @cached_property
    def placeholders(self) -> list[str]:
        return [segment[1:-1] for segment in self.segments if segment.startswith("{")]

    def match(self, segments: Sequence[str]) -> dict[str, str] | None:
        if len(segments) != len(self.segments):
            return None
        values = {}
        for own, given in zip(self.segments, segments, strict=True):
            if own.startswith("{") and given:
                values[own[1:-1]] = well_formed(given)
            elif own != given:
                return None
        return values


def find(routes: Iterable[Route], request: web.Request) -> tuple[Route, dict[str, str]]:
    """The route and the values in its path. A literal segment outranks a placeholder."""
    segments = request.rel_url.parts[1:]
    found = [(route, values) for route in routes if (values := route.match(segments)) is not None]
    for route, values in sorted(found, key=lambda match: len(match[1])):
        if route.method == request.method:
            return route, values
    if not found:
        raise HttpError(404, f"There is no such route. {API}/openapi.json lists them.")
    allowed = ", ".join(sorted({route.method for route, _ in found}))
    raise HttpError(405, f"This route takes {allowed}.", {"Allow": allowed})


async def arguments(route: Route, request: web.Request, in_path: Mapping[str, str]) -> Params:
    """The path's values, the query's and the body's, taken together."""
    given: dict[str, Any] = dict(in_path)
    for source in (_query(route, request), {} if route.takes_bytes else await _json_body(request)):
        for name, value in source.items():
            if given.setdefault(name, value) != value:
                raise HttpError(400, f"{name[:40]}: given twice, with different values")
    try:
        return route.params.model_validate(given)
    except ValidationError as error:
        raise HttpError(400, explain(error)) from None


def _query(route: Route, request: web.Request) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name in dict.fromkeys(request.query):
        values = [well_formed(value) for value in request.query.getall(name)]
        known = route.params.model_fields.get(name)
        several = len(values) > 1 or (known and _is_list(known.annotation))
        found[well_formed(name)] = values if several else values[0]
    return found


def _is_list(annotation: object) -> bool:
    origin = get_origin(annotation)
    return origin in (list, tuple, set, frozenset, Sequence) or (
        origin is not None and any(map(_is_list, get_args(annotation)))
    )


async def read_body(request: web.Request, limit: int, seconds: float) -> bytes:
    too_large = HttpError(413, f"This request's body is at most {size(limit)}.")
    if (request.content_length or 0) > limit:
        raise too_large
    if request.headers.get("Content-Encoding", "identity") != "identity":
        raise HttpError(415, "A request's body cannot be compressed.")
    try:
        async with asyncio.timeout(seconds):
            return await request.clone(client_max_size=limit).read()
    except web.HTTPRequestEntityTooLarge:
        raise too_large from None
    except TimeoutError:
        raise HttpError(408, f"The body did not arrive within {seconds:g} s.") from None
    except web.RequestPayloadError as error:
        raise HttpError(400, f"The body cannot be read: {error}") from None


async def _json_body(request: web.Request) -> dict[str, Any]:
    raw = await read_body(request, _MAX_BODY, _BODY_TIMEOUT)
    try:
        body = pydantic_core.from_json(raw, allow_inf_nan=False) if raw.strip() else {}
    except ValueError as error:
        raise HttpError(400, f"The body is not JSON: {error}") from None
    if not isinstance(body, dict):
        raise HttpError(400, "The body must be a JSON object.")
    return body
