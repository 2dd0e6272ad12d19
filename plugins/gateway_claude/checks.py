"""Whether Claude Code is installed and signed in. Nothing here needs the network."""

import asyncio
import contextlib
import json
import os
import re
import shlex
import shutil
import signal
from asyncio.subprocess import DEVNULL, PIPE

from gateway.api import Finding, Launch, LaunchError
from gateway_claude import installation

_DEADLINE = 15.0
#: The release that the codec is tested against. Earlier ones may lack flags that it needs.
_TESTED = "2.1.358"
_VERSION = re.compile(r"\d+\.\d+\.\d+")


async def check(launch: Launch) -> list[Finding]:
    try:
        program = await asyncio.to_thread(installation.program, launch)
    except LaunchError:
        name = (launch.agent.command or ("claude",))[0]
        return [Finding("error", f"Cannot find the program {name}.", installation.INSTALL)]
    try:
        version = _version(await _ask([*program, "--version"], launch), program[0])
        if version.level == "error":
            return [version]
        on_path = shutil.which("claude", path=launch.env.get("PATH", os.defpath)) == program[0]
        spelt = "claude" if on_path else shlex.join(program)
        return [version, _login(await _ask([*program, "auth", "status"], launch), spelt)]
    except OSError as error:
        problem = (
            "gave no answer in time" if isinstance(error, TimeoutError) else f"failed: {error}"
        )
        return [Finding("error", f"{program[0]} {problem}.", installation.INSTALL)]


def _version(output: str, path: str) -> Finding:
    match = _VERSION.search(output)
    if match is None:
        return Finding("error", f"{path} did not report a version.", installation.INSTALL)
    text = f"Claude Code {match[0]} is at {path}"
    if _numbers(match[0]) < _numbers(_TESTED):
        return Finding("warning", f"{text}, and is older than {_TESTED}.", "Run `claude update`.")
    return Finding("ok", f"{text}.")


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]


def _login(output: str, program: str) -> Finding:
    try:
        status = json.loads(output)
        signed_in = status["loggedIn"]
    except (ValueError, LookupError, TypeError):
        fix = f"Run `{program} auth status`."
        return Finding("warning", "Claude Code did not say whether it is signed in.", fix)
    if not signed_in:
        fix = installation.SIGN_IN.replace("`claude ", f"`{program} ")
        return Finding("error", "Claude Code is not signed in.", fix)
    return Finding("ok", f"Claude Code is signed in ({status.get('authMethod', 'unknown')}).")


async def _ask(argv: list[str], launch: Launch) -> str:
    """What a command prints. It does not outlive the deadline, nor do a wrapper's children."""
    process = await asyncio.create_subprocess_exec(
        *argv, env=launch.env, stdin=DEVNULL, stdout=PIPE, stderr=DEVNULL, start_new_session=True
    )
    try:
        async with asyncio.timeout(_DEADLINE):
            output, _ = await process.communicate()
    except BaseException:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        await asyncio.wait_for(process.wait(), _DEADLINE)
        raise
    return output.decode(errors="replace")
