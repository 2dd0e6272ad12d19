"""How a stream begins: the gateway says who it is, and the machine describes itself."""

import asyncio
import re
from dataclasses import replace

from gateway.base import serial
from gateway.base.markdown import shorten
from gateway.config.machines import MachineInfo
from gateway.host import wire
from gateway.links.stream import LinkError, Stream

#: It changes only if an older bridge could not serve a newer gateway. Fields are only added.
PROTOCOL = 1
#: So much of a machine's own words about a failure is shown.
MAX_PROBLEM = 500
_TIMEOUT = 20.0
_NAME = re.compile(r"[\w-]{1,64}", re.ASCII)


async def greet(stream: Stream, gateway_id: str, machine: str) -> MachineInfo:
    stream.write(wire.encode({"protocol": PROTOCOL, "gateway": gateway_id, "machine": machine}))
    header, body = await _read(stream)
    if "error" in header:
        raise LinkError(shorten(str(header["error"]), MAX_PROBLEM))
    try:
        info = serial.load(MachineInfo, body.decode())
    except ValueError:
        raise LinkError("its greeting cannot be read") from None
    return replace(info, name=machine, version=info.version[:40], platform=info.platform[:40])


async def receive(stream: Stream) -> tuple[str, str]:
    """The gateway's id, and its name for this machine."""
    header, _ = await _read(stream)
    if header.get("protocol") != PROTOCOL:
        raise LinkError("its version and the gateway's cannot work together: update the older")
    gateway_id, machine = str(header.get("gateway")), str(header.get("machine"))
    if not (_NAME.fullmatch(gateway_id) and _NAME.fullmatch(machine)):
        raise LinkError("the gateway's greeting cannot be read")
    return gateway_id, machine


def answer(stream: Stream, info: MachineInfo) -> None:
    stream.write(wire.encode({}, serial.dump(info).encode()))


def refuse(stream: Stream, why: str) -> None:
    stream.write(wire.encode({"error": why}))


async def _read(stream: Stream) -> wire.Frame:
    try:
        async with asyncio.timeout(_TIMEOUT):
            return await wire.read_frame(stream.reader)
    except TimeoutError:
        raise LinkError(f"no greeting came within {_TIMEOUT:g} s") from None
    except (EOFError, wire.Malformed, wire.TooLarge):
        raise LinkError("the link was closed before any greeting") from None
