"""Whether Codex is installed and signed in. Nothing here needs the network."""

import asyncio
import contextlib
import os
import re
import signal
import tomllib
from asyncio.subprocess import DEVNULL, PIPE

from gateway.api import Finding, Launch, LaunchError
from gateway_codex import installation, rules

_DEADLINE = 15.0
#: The release that the codec is tested against. Earlier ones may lack requests that it makes.
_TESTED = "0.177.3"


async def check(launch: Launch) -> list[Finding]:
    try:
        codex = await asyncio.to_thread(installation.command, launch)
    except LaunchError:
        name = (launch.agent.command or ("codex",))[0]
        return [Finding("error", f"Cannot find the program {name}.", installation.INSTALL)]
    try:
        findings = [_version(await _output([*codex, "--version"], launch), codex[0])]
        if findings[0].level != "error":
            findings.append(await _login(codex, launch))
    except OSError as error:
        problem = (
            "gave no answer in time" if isinstance(error, TimeoutError) else f"failed: {error}"
        )
        return [Finding("error", f"{codex[0]} {problem}.", installation.INSTALL)]
    if idle := rules.without_effect(launch.agent.allowed_tools):
        text = f"These allowed_tools mean nothing to Codex: {', '.join(idle)}."
        findings.append(Finding("warning", text, "Use Bash(...), Edit or mcp__SERVER rules."))
    return findings


def _version(output: str | None, path: str) -> Finding:
    if not (match := re.search(r"\d+\.\d+\.\d+", output or "")):
        return Finding("error", f"{path} did not report a version.", installation.INSTALL)
    text = f"Codex {match[0]} is at {path}"
    if [*map(int, match[0].split("."))] < [*map(int, _TESTED.split("."))]:
        return Finding("warning", f"{text}, and is older than {_TESTED}.", "Run `codex update`.")
    return Finding("ok", f"{text}.")


async def _login(codex: list[str], launch: Launch) -> Finding:
    name, provider = await asyncio.to_thread(_provider, launch)
    if (key := provider.get("env_key")) and not launch.env.get(str(key)):
        text = f"Codex's model provider {name} needs the variable {key}."
        return Finding("error", text, "Set it in the agent's `env`.")
    if name != "openai" and not provider.get("requires_openai_auth"):
        return Finding("ok", f"Codex uses the model provider {name}.")
    if await _output([*codex, "login", "status"], launch) is None:
        return Finding("error", "Codex is not signed in.", installation.SIGN_IN)
    return Finding("ok", "Codex is signed in.")


def _provider(launch: Launch) -> tuple[str, dict[str, object]]:
    """The model provider that Codex's own config file selects, and its table."""
    try:
        config = tomllib.loads((installation.home(launch) / "config.toml").read_text())
        name = config["model_provider"]
        return name, dict(config.get("model_providers", {}).get(name, {}))
    except (OSError, AttributeError, LookupError, TypeError, ValueError):
        return "openai", {}


async def _output(argv: list[str], launch: Launch) -> str | None:
    """What a command prints, unless it fails. Neither it nor its children outlive the deadline."""
    process = await asyncio.create_subprocess_exec(
        *argv, env=launch.env, stdin=DEVNULL, stdout=PIPE, stderr=DEVNULL, start_new_session=True
    )
    try:
        output, _ = await asyncio.wait_for(process.communicate(), _DEADLINE)
    except BaseException:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        await asyncio.wait_for(process.wait(), _DEADLINE)
        raise
    return None if process.returncode else output.decode(errors="replace")
