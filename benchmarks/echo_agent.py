"""A backend whose agent is `cat`, so that all that is measured is the gateway."""

import json
import shutil
import time

from gateway.api import (
    Backend,
    Invocation,
    Prompt,
    Ready,
    TurnEnded,
    TurnStarted,
    Write,
    hookimpl,
)


class EchoCodec:
    def start(self):
        return [Ready()]

    def encode(self, request):
        if isinstance(request, Prompt):
            yield Write(json.dumps([request.id, request.text]).encode())

    def decode(self, line):
        prompt, text = json.loads(line)
        return [TurnStarted((prompt,)), TurnEnded((prompt,), f"echo {text}")]

    def snapshot(self):
        return {}


class Echo(Backend):
    name = "echo"

    def command(self, launch):
        return Invocation(["cat"])

    def codec(self, launch):
        return EchoCodec()

    def restore(self, snapshot):
        return EchoCodec()


@hookimpl
def register_backends():
    return [Echo()]


def install(gateway):
    site = gateway.home / "site"
    (info := site / "echo_agent-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: echo-agent\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[gateway]\necho = echo_agent\n")
    shutil.copy(__file__, site)
    gateway.env["PYTHONPATH"] = str(site)
    gateway.config["agents"]["main"] = {"backend": "echo", "workspace": str(gateway.workspace)}
    gateway.config["limits"] = {"messages_per_minute": 100_000}


async def start_with_live_chats(gateway, count):
    install(gateway)
    gateway.config["sessions"]["max_live"] = count
    chats = [gateway.chat(str(number)) for number in range(1, count + 1)]
    await gateway.start()
    for chat in chats:
        await timed_turn(chat, "hello")
    return chats


async def timed_turn(chat, text, due=None):
    started = due or time.monotonic()
    chat.say(text)
    return (await chat.sees(f"echo {text}")).at - started
