"""Whether the agent starts and speaks the protocol, and what it says that it can do."""

import asyncio
import contextlib
import json
import os
import signal
from asyncio.subprocess import DEVNULL, PIPE

from gateway.api import Finding, Launch, LaunchError
from gateway_acp import presets, rules, wire
from gateway_acp.opening import Abilities, initialize
from gateway_acp.wire import Json

_DEADLINE = 30.0
_FIX = "`command` must be the whole command line that starts the agent's ACP mode."


async def check(launch: Launch) -> list[Finding]:
    try:
        argv = await asyncio.to_thread(presets.command, launch)
        result = await _handshake(argv, launch)
        abilities = Abilities.of(result)
        info = result.get("agentInfo") or {}
        name = f"{info.get('title') or info.get('name') or 'The agent'} {info.get('version', '')}"
    except LaunchError as error:
        return [Finding("error", str(error))]
    except TimeoutError:
        return [Finding("error", f"{argv[0]} gave no answer in time.", _FIX)]
    except OSError as error:
        return [Finding("error", f"{argv[0]} failed: {error}.", _FIX)]
    except wire.MALFORMED:
        return [Finding("error", f"{argv[0]} does not speak ACP version {wire.VERSION}.", _FIX)]
    # Only a conversation would show that, and opening one leaves it in the agent's records.
    unsure = "Whether it is signed in shows with the first message."
    findings = [Finding("ok", f"{name.strip()} is at {argv[0]}, and speaks ACP. {unsure}")]
    if lacking := abilities.lacking():
        minor = abilities.resumes_by and abilities.http_tools
        findings.append(Finding("ok" if minor else "warning", f"It cannot {', '.join(lacking)}."))
    if idle := rules.without_effect(launch.agent.allowed_tools):
        text = f"These allowed_tools mean nothing to an ACP agent: {', '.join(idle)}."
        findings.append(Finding("warning", text, "Use Bash(...), Edit, Read or WebFetch."))
    return findings


async def _handshake(argv: list[str], launch: Launch) -> Json:
    """The agent's answer to `initialize`. Neither it nor its children outlive this call."""
    preset = presets.preset_of(launch)
    process = await asyncio.create_subprocess_exec(
        *argv,
        env={**launch.env, **(preset.environment(launch) if preset else {})},
        stdin=PIPE,
        stdout=PIPE,
        stderr=DEVNULL,
        start_new_session=True,
    )
    assert process.stdin and process.stdout
    try:
        process.stdin.write(initialize("").line + b"\n")
        async with asyncio.timeout(_DEADLINE):
            async for line in process.stdout:
                with contextlib.suppress(ValueError):  # Some agents print a banner first.
                    if isinstance(message := json.loads(line), dict) and "method" not in message:
                        return dict(message["result"])
        raise ValueError("the program ended without an answer")
    finally:
        # macOS refuses to signal a group that holds only a zombie.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        await asyncio.wait_for(process.communicate(), _DEADLINE)
