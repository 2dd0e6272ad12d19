"""A caller of a scratch gateway's HTTP API."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

import aiohttp

from gateway.testing import Installation
from tests.support.ports import free_port

ADMIN_KEY = "admin-key-for-tests"
LIMITED_KEY = "limited-key-for-tests"
MESSAGES = "/api/v1/agents/main/messages"


def configure(gateway: Installation) -> dict[str, Any]:
    gateway.config["http"] = http = {"port": free_port(), "admin_key": ADMIN_KEY}
    return http


@dataclass
class Answer:
    status: int
    headers: Any
    text: str

    @property
    def json(self) -> Any:
        return json.loads(self.text)


@dataclass
class Event:
    name: str
    id: str | None
    data: Any


class Stream:
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self.response = response
        self.events: list[Event] = []

    async def next(self, name: str, **wanted: object) -> Event:
        while event := await self._read():
            if event.name == name and all(event.data[k] == v for k, v in wanted.items()):
                return event
        raise AssertionError(f"the stream ended with no {name} {wanted}: {self.events}")

    async def end(self) -> None:
        with contextlib.suppress(aiohttp.ClientError):
            while await self._read():
                pass

    def deltas(self) -> str:
        return "".join(event.data["text"] for event in self.events if event.name == "delta")

    async def _read(self) -> Event | None:
        fields = {}
        async with asyncio.timeout(60):
            async for line in self.response.content:
                if line.strip():
                    name, _, value = line.decode().removesuffix("\n").partition(": ")
                    fields[name] = value
                elif "event" in fields:
                    event = Event(fields["event"], fields.get("id"), json.loads(fields["data"]))
                    self.events.append(event)
                    return event
        return None


@dataclass
class Api:
    session: aiohttp.ClientSession
    port: int
    key: str | None = ADMIN_KEY

    async def get(self, path: str, **options: Any) -> Answer:
        return await self.request("GET", path, **options)

    async def post(self, path: str, body: object = None, **options: Any) -> Answer:
        return await self.request("POST", path, json=body, **options)

    async def request(self, method: str, path: str, **options: Any) -> Answer:
        async with self._open(method, path, **options) as response:
            return Answer(response.status, response.headers, await response.text())

    @contextlib.asynccontextmanager
    async def stream(
        self, path: str, body: object = None, headers: dict[str, str] | None = None
    ) -> AsyncIterator[Stream]:
        headers = {"Accept": "text/event-stream"} | (headers or {})
        async with self._open("POST" if body else "GET", path, headers, json=body) as response:
            assert response.content_type == "text/event-stream", await response.text()
            yield Stream(response)

    def _open(self, method: str, path: str, headers: dict[str, str] | None = None, **options: Any):
        headers = ({"Authorization": f"Bearer {self.key}"} if self.key else {}) | (headers or {})
        url = f"http://127.0.0.1:{self.port}{path}"
        return self.session.request(method, url, headers=headers, **options)
