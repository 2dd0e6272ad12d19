"""Telling a confined agent so, which saves it from trying every way round a refusal."""

from gateway.api import Extension, Gateway

_TEXT = """\
You work in a sandbox. You can write to your workspace and your home. Most other folders look \
empty, and what you write there is lost. Git's config and hooks in the repository are read-only. \
A proxy refuses most network addresses, and the user is told how to allow one. \
If the sandbox is in your way, say what you need and do not try to get round it."""


class Instructions(Extension):
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    async def instructions(self, agent: str) -> str:
        return _TEXT if self._gateway.agents[agent].confine else ""
