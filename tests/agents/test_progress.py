"""What each real agent tells of its work: its task list, its thinking, and how commands ended."""

import pytest

from gateway.api import Answer, Asked, Thinking, Todo, TodosChanged, ToolEnded, TurnEnded
from gateway.testing import Say, Tool
from gateway_acp.backend import AcpBackend
from gateway_claude.backend import ClaudeBackend
from gateway_codex.backend import CodexBackend
from tests.agents import codex_shell, opencode_shell, use_codex, use_opencode
from tests.agents.driver import launch_of
from tests.plugins.claude.agent import WithEchoTool, bash

STATUSES = {"first": "completed", "second": "in_progress", "third": "pending"}


def claude_with_tasks(gateway):
    gateway.env["CLAUDE_CODE_ENABLE_TODO_TOOLS"] = "1"
    created = [Tool("TaskCreate", {"subject": name, "description": name}) for name in STATUSES]
    updates = enumerate(STATUSES.values(), 1)
    updated = [Tool("TaskUpdate", {"taskId": str(n), "status": status}) for n, status in updates]
    return ClaudeBackend(), bash, [*created, *updated]


def claude_with_todos(gateway):
    gateway.env |= {"CLAUDE_CODE_ENABLE_TODO_TOOLS": "1", "CLAUDE_CODE_ENABLE_TASKS": "0"}
    todos = [{"content": name, "status": s, "activeForm": name} for name, s in STATUSES.items()]
    return ClaudeBackend(), bash, [Tool("TodoWrite", {"todos": todos})]


def codex(gateway):
    use_codex(gateway)
    gateway.agent["command"] += ["-c", "tools.update_plan.enabled=true"]
    plan = [{"step": name, "status": status} for name, status in STATUSES.items()]
    return CodexBackend(), codex_shell, [Tool("update_plan", {"plan": plan})]


def opencode(gateway):
    use_opencode(gateway)
    todos = [{"content": name, "status": s, "priority": "low"} for name, s in STATUSES.items()]
    return AcpBackend(), opencode_shell, [Tool("todowrite", {"todos": todos})]


@pytest.mark.parametrize("set_up", [claude_with_tasks, claude_with_todos, codex, opencode])
async def test_the_task_list_thinking_and_a_command_that_works_are_reported(gateway, model, set_up):
    backend, shell, listing = set_up(gateway)
    async with WithEchoTool(backend, launch_of(backend, gateway), model) as agent:
        await agent.prompt(shell("sh -c 'echo fine'"), *listing, Say("Done.", thought="Hmm."))
        agent.send(Answer((await agent.next(Asked)).id, "allow"))
        assert (await agent.next(TurnEnded)).text == "Done."
    ended = agent.all(ToolEnded)[0]
    assert (ended.exit_code, ended.output.strip()) == (0, "fine")
    listed = (Todo("first", done=True), Todo("second", active=True), Todo("third"))
    assert agent.all(TodosChanged)[-1].todos == listed
    assert agent.all(Thinking)
