"""The one policy behind every backend that answers its agent, and behind the gateway's tools."""

from pathlib import Path

import pytest

from gateway.api import AgentSettings, Approval, Launch, PermissionRules, Verdict, covers_command
from gateway.tools import rules as tool_rules
from tests.agents import SETUP_FILES


def rules(permissions="ask", *allowed, workspace="/work", home=None):
    agent = AgentSettings(
        backend="any", workspace=workspace, permissions=permissions, allowed_tools=allowed
    )
    launch = Launch(agent=agent, env={}, protected=(Path("/work/keys"),), readable=(Path("/in"),))
    return PermissionRules.for_launch(launch, home and Path(home))


@pytest.mark.parametrize(
    "path", [*SETUP_FILES, ".git", "a/../.git/config", ".config/git/config", "../a", "//etc/a"]
)
def test_setup_and_files_elsewhere_are_asked_about_every_time(path):
    for policy in (rules("accept-edits"), rules("ask", "Edit"), rules()):
        assert policy.judge("edit", paths=["plain", path]) == Verdict("ask")


@pytest.mark.parametrize("path", [".gitignore", ".github/a.yml", "a.mcp.json", ".config/a", "git"])
def test_a_name_that_only_resembles_setup_is_ordinary(path):
    assert rules("accept-edits").judge("edit", paths=[path]) == Verdict("allow")
    assert rules().judge("edit", paths=[path]).rules == ("Edit",)


def test_a_workspace_inside_an_agents_home_has_ordinary_files():
    policy = rules("accept-edits", workspace="/me/.codex/worktrees/a", home="/me/.codex")
    assert policy.judge("edit", paths=["plain"]) == Verdict("allow")


@pytest.mark.parametrize("kind", ["command", "edit", "read", "fetch", "other"])
def test_a_protected_path_is_denied_even_in_bypass(kind):
    assert rules("bypass").judge(kind, paths=["a/../keys/one"]) == Verdict("protected")
    assert rules("bypass").judge(kind, paths=["keys.example"]) == Verdict("allow")


@pytest.mark.parametrize(
    "judge",
    [
        lambda policy: policy.judge("command", command="make; make test"),
        lambda policy: policy.judge("edit", paths=["a"]),
        lambda policy: policy.judge("fetch"),
        lambda policy: policy.judge_mcp_tool("shop", "refund"),
    ],
)
def test_the_rules_on_offer_cover_the_same_call_afterwards(judge):
    verdict = judge(rules())
    assert verdict.action == "ask" and verdict.scope
    assert judge(rules("ask", *verdict.rules)) == Verdict("allow")


def test_rules_without_effect_depend_on_what_is_judged():
    policy = rules("ask", "Bash(ls:*)", "Write", "Read", "Read(a)", "mcp__shop", "mcp__gateway__x")
    assert policy.without_effect("edit", "mcp") == ["Read", "Read(a)"]
    assert policy.without_effect("edit", "read", "fetch") == ["Read(a)", "mcp__shop"]


@pytest.mark.parametrize(
    ("command", "covered"),
    [
        ("ls", True),
        ("ls -l $HOME", True),
        ("lsblk", False),
        *((f"ls {rest}", False) for rest in ("; a", "& a", "| a", "> a", "< a", "\na", "`a`")),
        *((f"ls {rest}", False) for rest in ("$(a)", "${a@P}", "*(e:a:)")),
    ],
)
def test_an_agents_shell_and_the_gateways_tools_give_one_answer(command, covered):
    approval = Approval(title="Run", detail="", command=command)
    assert covers_command("Bash(ls:*)", command) is covered
    assert tool_rules.covers(["Bash(ls:*)"], "service", approval) is covered


def test_a_shell_rule_covers_no_tool_call_without_a_command():
    assert not tool_rules.covers(["Bash"], "service", Approval(title="Stop", detail=""))
