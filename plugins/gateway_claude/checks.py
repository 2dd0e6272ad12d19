"""Whether Claude Code is installed, signed in and free to work. Nothing here needs the network."""

import json
import re
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

from gateway.api import Finding, Launch
from gateway_claude import policy
from gateway_claude.installation import CLAUDE, sign_in

#: The release that the codec is tested against.
_TESTED = "2.1.358"
_KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
_OBJECT = re.compile(r'\{\s*".*\}', re.DOTALL)


async def check(launch: Launch) -> list[Finding]:
    findings = await CLAUDE.check(
        launch, title="Claude Code", tested=_TESTED, update="Run `claude update`.", login=_login
    )
    return findings + await policy.check(launch)


async def _login(launch: Launch, claude: list[str]) -> Finding:
    said = await CLAUDE.probe(launch, [*claude, "auth", "status"])
    on_path = await launch.workspace.which("claude") == claude[0]
    typed = "claude" if on_path else shlex.join(claude)
    if launch.agent.confine:  # It has a home of its own. In there its program is on the PATH.
        typed = shlex.join(["gateway", "shell", Path(claude[0]).name, *claude[1:]])
    try:
        status = _parse(said.stdout)
        signed_in = status["loggedIn"]
    except (ValueError, LookupError, TypeError):
        fix = f"Run `{typed} auth status`."
        return Finding("warning", "Claude Code did not say whether it is signed in.", fix)
    if not signed_in:
        return Finding("error", "Claude Code is not signed in.", sign_in(typed))
    if (key := _key_in_use(launch, status)) and await _has_subscription(launch, claude):
        return Finding(
            "warning",
            f"{key} outranks Claude Code's subscription login, and is billed instead.",
            f"To use the subscription, remove {key} from wherever it is set: the shell, "
            "service.env, the agent's `env` or Claude Code's settings.",
        )
    how = ", ".join(filter(None, [status.get("authMethod", "unknown"), key]))
    return Finding("ok", f"Claude Code is signed in ({how}).")


def _key_in_use(launch: Launch, status: dict[str, Any]) -> str | None:
    if status.get("apiProvider", "firstParty") != "firstParty":
        return None
    if launch.env.get("ANTHROPIC_AUTH_TOKEN"):
        return "ANTHROPIC_AUTH_TOKEN"
    source: str | None = status.get("apiKeySource")
    return source if source in ("ANTHROPIC_API_KEY", "apiKeyHelper") else None


async def _has_subscription(launch: Launch, claude: list[str]) -> bool:
    """With a key in use, `auth status` does not mention the login. It may be in a keychain."""
    env = {name: value for name, value in launch.env.items() if name not in _KEYS}
    argv = [*claude, "--setting-sources=", "auth", "status"]
    said = await CLAUDE.probe(replace(launch, env=env), argv)
    try:
        return _parse(said.stdout)["authMethod"] in ("claude.ai", "oauth_token")
    except (ValueError, LookupError, TypeError):
        return False


def _parse(output: str) -> Any:
    """A wrapper may print a greeting, or codes for a terminal, around the JSON."""
    found = _OBJECT.search(output)
    return json.loads(found[0] if found else output)
