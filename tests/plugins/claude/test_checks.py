"""What doctor says about a login that is not the one billed, and about policies."""

import json
from pathlib import Path

import pytest

from gateway.testing.model_api import DUMMY_KEY, claude_binary
from gateway_claude import policy
from tests.plugins.claude.agent import BACKEND, Claude

NO_BYPASS = {"permissions": {"disableBypassPermissionsMode": "disable"}}
ONLY_MANAGED = {"allowManagedPermissionRulesOnly": True}


def put(file: Path, content: object) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(content))


@pytest.mark.parametrize("key", ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "apiKeyHelper", None])
async def test_a_key_that_outranks_a_subscription_is_named(claude: Claude, key: str | None):
    login = {"accessToken": DUMMY_KEY, "scopes": ["user:inference"], "subscriptionType": "max"}
    put(claude.home / ".claude" / ".credentials.json", {"claudeAiOauth": login})
    del claude.env["ANTHROPIC_API_KEY"]
    claude.env["HTTPS_PROXY"] = claude.env["ANTHROPIC_BASE_URL"]
    if key == "apiKeyHelper":
        put(claude.home / ".claude" / "settings.json", {key: f"echo {DUMMY_KEY}"})
    elif key:
        claude.env[key] = DUMMY_KEY
    _, found = await BACKEND.check(claude.launch())
    assert found.level == ("warning" if key else "ok")
    assert not key or (key in found.text and "subscription" in found.text and found.fix)


@pytest.mark.parametrize(
    ("file", "content", "permissions", "level"),
    [
        ("managed/managed-mcp.json", {"mcpServers": {}}, "ask", "error"),
        ("managed/managed-settings.json", ONLY_MANAGED, "ask", "warning"),
        ("managed/managed-settings.d/10-rules.json", ONLY_MANAGED, "ask", "warning"),
        (".claude/remote-settings.json", ONLY_MANAGED, "ask", "warning"),
        (".claude/settings.json", ONLY_MANAGED, "ask", None),
        ("managed/managed-settings.json", NO_BYPASS, "ask", "ok"),
        (".claude/settings.json", NO_BYPASS, "bypass", "warning"),
        ("WORKSPACE/.claude/settings.local.json", NO_BYPASS, "bypass", "warning"),
        (".claude/settings.json", ["no", "table"], "bypass", None),
        (".claude/settings.json", {"permissions": 7}, "bypass", None),
    ],
)
async def test_a_policy_is_named_by_its_file(
    claude: Claude, monkeypatch, file, content, permissions, level
):
    monkeypatch.setattr(policy, "_MANAGED_FOLDERS", [claude.home / "managed"])
    put(path := claude.home / file.replace("WORKSPACE", str(claude.workspace)), content)
    findings = await policy.check(claude.launch(permissions=permissions))
    assert [finding.level for finding in findings] == ([level] if level else [])
    assert all(str(path) in finding.text for finding in findings)


async def test_the_backends_check_includes_policies(claude: Claude):
    put(claude.home / ".claude" / "settings.json", NO_BYPASS)
    *_, last = await BACKEND.check(claude.launch(permissions="bypass"))
    assert "disableBypassPermissionsMode" in last.text


async def test_the_login_is_read_behind_a_wrappers_escape_sequences(claude: Claude):
    login = {"accessToken": DUMMY_KEY, "scopes": ["user:inference"], "subscriptionType": "max"}
    put(claude.home / ".claude" / ".credentials.json", {"claudeAiOauth": login})
    claude.env["HTTPS_PROXY"] = claude.env["ANTHROPIC_BASE_URL"]
    wrapper = claude.home / "wrapper"
    wrapper.write_text(
        f"#!/bin/sh\nprintf '\\033]0;{{title}}\\007'\n'{claude_binary()}' \"$@\"\nprintf '\\033[0m'"
    )
    wrapper.chmod(0o755)
    _, found = await BACKEND.check(claude.launch(command=(str(wrapper),)))
    assert "ANTHROPIC_API_KEY outranks" in found.text
