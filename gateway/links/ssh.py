"""The link through the system's `ssh`, which runs `gateway join --stdio` on the machine."""

import asyncio
import os
import re
import shlex
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import Mapping
from contextlib import suppress

from gateway.base.printable import printable
from gateway.base.tasks import cancel
from gateway.config.machines import MachineSettings
from gateway.links.stdio import READY, SSH_PATH
from gateway.links.stream import LinkError, PipeStream, Stream

_OPEN_TIMEOUT = 30.0
#: Servers ban an address that fails to log in several times in a few minutes.
_PAUSE_AFTER_REFUSAL = 180.0
_PAUSE_AFTER_MISTAKE = 15.0
_NOT_FOUND = 127
_OPTIONS = (
    *("BatchMode=yes", "RequestTTY=no", "RemoteCommand=none", "PermitLocalCommand=no"),
    *("ClearAllForwardings=yes", "ForwardAgent=no", "ForwardX11=no", "Tunnel=no"),
    *("ControlMaster=no", "ConnectTimeout=10"),
)
#: Most systems' ssh_config sends these, and no option takes that back.
_SENT_BY_DEFAULT = re.compile(r"LANG|LANGUAGE|LC_.*|XMODIFIERS|COLORTERM|NO_COLOR")
#: It ends its process group when its input closes, as that does however the gateway ends.
_WATCHDOG = ("/bin/sh", "-c", "read _; kill -s KILL 0")


def command(machine: MachineSettings) -> list[str]:
    *own, destination = machine.ssh_arguments
    options = [word for option in _OPTIONS for word in ("-o", option)]
    return ["ssh", *options, *own, "--", destination, _remote_command(machine.program)]


def _remote_command(program: str) -> str:
    """Agents get a login's PATH. A profile may start that afresh, so sshd's own comes after it."""
    word = f'"$HOME"/{shlex.quote(program[2:])}' if program[:2] == "~/" else shlex.quote(program)
    bridge = f'exec env PATH="$PATH:${SSH_PATH}:$HOME/.local/bin" {word} join --stdio'
    return f'exec env {SSH_PATH}="$PATH" "$SHELL" -l -c {shlex.quote(bridge)}'


async def open_stream(machine: MachineSettings, environment: Mapping[str, str]) -> Stream:
    # In a group of its own, ssh is also spared a Ctrl-C, after which the link is still needed.
    watchdog = await asyncio.create_subprocess_exec(
        *_WATCHDOG, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, env={}, process_group=0
    )
    try:
        ssh = await asyncio.create_subprocess_exec(
            *command(machine),
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            env={k: v for k, v in environment.items() if not _SENT_BY_DEFAULT.fullmatch(k)},
            process_group=watchdog.pid,
            limit=1 << 20,
        )
    except BaseException as error:
        await watchdog.communicate(b"\n")
        if isinstance(error, FileNotFoundError):
            raise LinkError("there is no `ssh` on the gateway's PATH: install OpenSSH") from None
        raise
    stream = _SshStream(ssh, watchdog)
    try:
        await stream.wait_for_bridge(machine)
    except BaseException:
        await stream.close()
        raise
    return stream


class _SshStream(PipeStream):
    def __init__(self, ssh: Process, watchdog: Process) -> None:
        assert ssh.stdin and ssh.stdout and ssh.stderr
        self._ssh, self._watchdog = ssh, watchdog
        super().__init__(ssh.stdout, ssh.stdin)
        self._last_words = b""
        self._listening = asyncio.create_task(self._listen(ssh.stderr), name="reading ssh's errors")

    async def close(self) -> None:
        assert self._watchdog.stdin
        self._watchdog.stdin.close()
        self._writer.close()
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(2):
                    await self._watchdog.wait()
                    with suppress(RuntimeError):  # Somebody else is reading.
                        await self.reader.read()  # A pipe is only closed once its end is read.
                    await self._ssh.wait()
        finally:
            await cancel(self._listening)

    async def wait_for_bridge(self, machine: MachineSettings) -> None:
        """Whatever the shell's own files print comes before the bridge's first words."""
        try:
            async with asyncio.timeout(_OPEN_TIMEOUT):
                with suppress(asyncio.IncompleteReadError):
                    await self.reader.readuntil(READY)
                    return
                code = await self._ssh.wait()
                await asyncio.wait([self._listening], timeout=1)
        except asyncio.LimitOverrunError:
            raise LinkError("the login shell there prints without end") from None
        except TimeoutError:
            why = f"ssh has not started the bridge within {_OPEN_TIMEOUT:g} s. {self._said()}"
            raise LinkError(why.strip()) from None
        raise _explained(machine, code, self._said())

    async def _listen(self, errors: asyncio.StreamReader) -> None:
        while data := await errors.read(4096):
            self._last_words = (self._last_words + data)[-4096:]

    def _said(self) -> str:
        lines = filter(None, map(str.strip, os.fsdecode(self._last_words).splitlines()))
        return printable(" ".join(list(lines)[-3:])[-400:].encode(errors="replace").decode())


def _explained(machine: MachineSettings, code: int, said: str) -> LinkError:
    said = said.rstrip(".") or f"ssh ended with status {code}"
    by_hand = shlex.join(["ssh", *machine.ssh_arguments])
    if "Host key verification failed" in said:
        why = f"{said}. Run `{by_hand}` once as the gateway's user, and check the key that it shows"
        return LinkError(why, retry_after=_PAUSE_AFTER_MISTAKE)
    if re.search(r"Permission denied \(|Too many authentication failures", said):
        why = f"{said}. `{by_hand}` has to log in without asking for anything"
        return LinkError(why, retry_after=_PAUSE_AFTER_REFUSAL)
    if code == _NOT_FOUND:
        why = f"{said}. Install the gateway there, or give its path as the machine's `program`"
        return LinkError(why, retry_after=_PAUSE_AFTER_MISTAKE)
    return LinkError(said)
