"""What the recording and the tests both do with an `Installation`."""

import asyncio
import contextlib
import json
import sys
from pathlib import Path

from gateway.testing import claude_binary, eventually
from tests.support.plugins import install_plugin


def equip(gateway):
    """Install `plugin.py`, and put Claude Code at a path that names nothing outside the root."""
    source = Path(__file__).with_name("plugin.py").read_text()
    install_plugin(gateway, "sample", source, "gateway_sample")
    gateway.config["channels"]["sample"] = {"allow_users": ["1"]}
    gateway.agent["command"] = [link(gateway, "claude", claude_binary())]


def link(gateway, name, program):
    path = gateway.root / "bin" / name
    path.parent.mkdir(exist_ok=True)
    path.symlink_to(program)
    return str(path)


def sent(gateway, chat):
    """What the plugin's channel has done in a chat."""
    file = gateway.home / "sent.jsonl"
    lines = file.read_text().split("\n")[:-1] if file.exists() else []
    return [line for line in map(json.loads, lines) if line["chat"] == chat]


async def delivered(gateway, chat, text):
    def found():
        return next((line for line in sent(gateway, chat) if text in line["text"]), None)

    return await eventually(found, f"{text!r} in {chat}")


async def start_host(gateway):
    command = [sys.executable, "-m", "gateway.host", "--detach", str(gateway.state_dir)]
    with (gateway.root / "host.log").open("ab") as log:
        streams = {"stdin": asyncio.subprocess.DEVNULL, "stdout": log, "stderr": log}
        process = await asyncio.create_subprocess_exec(*command, env=gateway.env, **streams)
    assert await process.wait() == 0


@contextlib.asynccontextmanager
async def host_client(gateway):
    """Speaks the wire protocol of docs/host.md, with none of the gateway's own client code."""
    folder = gateway.state_dir / "host"
    reader, writer = await asyncio.open_unix_connection(folder / "host.sock")

    async def request(op, body=b"", /, **fields):
        envelope = {"id": 1, "op": op, "token": (folder / "token").read_text(), "size": len(body)}
        writer.write(json.dumps(envelope | fields).encode() + b"\n" + body)
        reply = json.loads(await reader.readline())
        return reply | {"body": (await reader.readexactly(reply.pop("size", 0))).decode()}

    with contextlib.closing(writer):
        yield request
