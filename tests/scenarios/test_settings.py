"""Where a session stands, its model and effort, and the user's own skills."""

import json
import re
import subprocess

import pytest

from gateway.testing import Say, Tool, eventually
from tests.agents import use_codex, use_opencode
from tests.support.repositories import repository
from tests.support.scripts import agent_calls, exchange, told, transcript

only_telegram = pytest.mark.parametrize("platform", ["telegram"], indirect=True)


def write_skill(folder, name):
    (folder / name).mkdir(parents=True)
    text = f"---\nname: {name}\ndescription: About {name}\n---\nbody-of-{name}"
    (folder / name / "SKILL.md").write_text(text)


async def asked_of_claude(model, chat):
    body = (await exchange(model, chat)).body
    return body["model"], body.get("output_config", {}).get("effort")


@only_telegram
async def test_model_and_effort_stay_with_the_chat(gateway, model, chat):
    subprocess.run(["git", "init", "-q", "-b", "fix-tax"], cwd=gateway.workspace, check=True)
    (gateway.workspace / ".mcp.json").write_text('{"mcpServers": {"db": {"command": "/absent"}}}')
    await gateway.start()
    await told(chat, "/effort xhigh", "Effort")
    await told(chat, "/model opus", "Model")
    context = (await told(chat, "/context", "Tokens:")).text
    assert "Free space" in context and len(context.splitlines()) < 35
    window = re.search(r"Tokens: \S+ / (\w+)", context)[1]
    opus, effort = await asked_of_claude(model, chat)
    assert "opus" in opus and effort == "xhigh"
    assert "absent" in (await chat.sees("without the MCP server db", silent=True)).text
    status = (await told(chat, "/status", "State:")).text
    for words in (f"{gateway.workspace.name} on fix-tax", f"{opus} · effort xhigh", f"of {window}"):
        assert words in status
    await chat.press(await told(chat, "/context", "% used"), "What takes it up")
    await chat.until(lambda: len(chat.shown("Tokens:")) == 2, "Claude Code's own breakdown")

    # Changing the effort leaves the rules that protect the gateway's files in place.
    model.script("cue-read", Tool("Read", {"file_path": str(gateway.config_path)}), Say("tried"))
    await told(chat, "cue-read", "tried")
    assert "denied" in model.calls_for("cue-read")[-1].tool_results[0]

    await told(chat, "/archive", "rchived")
    await gateway.stop()
    await gateway.start()
    assert f"{opus} · effort xhigh" in (await told(chat, "/status", "State:")).text
    assert await asked_of_claude(model, chat) == (opus, "xhigh")
    await told(chat, "/model claude-opus-4-6", "Model")
    await chat.sees("does not take the effort xhigh, and works with high", silent=True)
    await told(chat, "/effort ultracode off", "Ultracode")  # Only Claude Code knows this form.

    await told(chat, "/new", "New session")
    gateway.agent["model"] = "haiku"
    gateway.save()
    await gateway.call("reload")
    await told(chat, "/effort auto", "default")
    haiku, effort = await asked_of_claude(model, chat)
    assert "haiku" in haiku and effort != "xhigh"
    assert len(chat.shown("without the MCP server")) == len(chat.shown("does not take")) == 1


@only_telegram
@pytest.mark.parametrize("agent", ["claude", "opencode"])
async def test_a_resumed_conversation_goes_back_to_the_default_model(
    gateway, model, platform, chat, agent
):
    if agent == "claude":
        (gateway.workspace / ".claude").mkdir()
        (gateway.workspace / ".claude/settings.json").write_text('{"model": "sonnet"}')
        chosen, usual = "haiku", "sonnet"
    else:
        use_opencode(gateway)
        platform.install(gateway)
        config = json.loads(gateway.env["OPENCODE_CONFIG_CONTENT"])
        config["provider"]["scripted"]["models"]["haiku"] = {}
        gateway.env["OPENCODE_CONFIG_CONTENT"] = json.dumps(config)
        chosen, usual = "scripted/haiku", "scripted"
    await gateway.start()
    await told(chat, f"/model {chosen}", "Model")
    await exchange(model, chat)
    assert "haiku" in agent_calls(model)[-1].body["model"]
    await gateway.stop()
    await gateway.start()
    await told(chat, "/model Default", "Model")
    await exchange(model, chat)
    assert usual in agent_calls(model)[-1].body["model"]


async def test_skills_are_offered_to_their_own_chat_and_reach_the_agent(
    gateway, model, platform, chat
):
    api, other = platform.api, platform.dm(1)
    for name in ("ship-it", "status"):
        write_skill(gateway.home / ".claude/skills", name)
    repository(gateway.workspace)
    await gateway.start()
    assert "/queue" not in (await told(chat, "/start", "/help")).text
    await exchange(model, chat)
    await told(chat, "/project worktree", "New session")
    await told(chat, "/new", "New session")
    listed = await told(chat, "/help", "/ship_it: About ship-it\n/my_status: About status")
    assert "//NAME" in listed.text
    assert "security" not in listed.text and len(listed.text) < 1000
    await chat.press(listed, "Explain them all")
    await chat.sees("/queue: ")

    if platform.name == "telegram":
        await eventually(lambda: len(api.commands) == 2, "a menu for the chat")
        everybody, own = ({entry["command"] for entry in menu} for menu in api.commands.values())
        assert own == everybody | {"ship_it", "my_status"} and "ship_it" not in everybody
        chat.say("/ship_it to-staging")
    else:
        for user, suggested in ((api.user_id, "ship_it: About ship-it"), (api.user_id + 9, "")):
            typing = api.user_command(
                api.dm(user), "skill", {"name": "ship-"}, user_id=user, unfinished=True
            )
            await api.wait_for_answer(typing)
            assert (typing.answer or "") == suggested
        api.user_command(api.dm(), "skill", {"text": "to-staging", "name": "ship_it"})
    await eventually(lambda: "to-staging" in transcript(model.calls[-1]), "the skill's turn")
    assert "body-of-ship-it" in transcript(model.calls[-1])
    chat.say("//status")
    await eventually(lambda: "body-of-status" in transcript(model.calls[-1]), "the agent's /status")
    assert not chat.shown("State:")
    if platform.name == "telegram":
        assert [call.method for call in api.calls].count("setMyCommands") == 2
    await told(other, "/help", "/queue")
    assert not other.shown("ship")
    await exchange(model, other)
    await told(other, "//config", "Only an admin")


@only_telegram
async def test_codex_takes_an_effort_and_a_skill_and_reports(gateway, model, platform, chat):
    use_codex(gateway)
    platform.install(gateway)
    write_skill(gateway.home / ".codex/skills", "ship-it")
    with (gateway.home / ".codex/config.toml").open("a") as config:
        config.write('[mcp_servers.db]\ncommand = "/absent"\n')
    await gateway.start()
    await told(chat, "/context", "empty")
    await told(chat, "/effort high", "Effort")
    assert (await exchange(model, chat)).body["reasoning"]["effort"] == "high"
    await chat.sees("without the MCP server db", silent=True)
    assert "scripted · effort high" in (await told(chat, "/status", "110 of")).text
    await told(chat, "/effort utmost", "Choose one of")
    await told(chat, "/effort minimal", "Effort")
    await told(chat, "/model gpt-5.5", "Model")
    await chat.sees("does not take the effort minimal, and works with medium", silent=True)
    await told(chat, "/ship_it now", model.default_reply)
    assert "body-of-ship-it" in json.dumps(model.calls[-1].body)
    assert model.calls[-1].body["reasoning"]["effort"] == "medium"
    assert "imagegen" not in (await told(chat, "/help", "/ship_it")).text


@only_telegram
async def test_opencode_takes_an_effort_where_its_model_does(gateway, model, platform, chat):
    use_opencode(gateway)
    platform.install(gateway)
    config = json.loads(gateway.env["OPENCODE_CONFIG_CONTENT"])
    thinking = {"reasoning": True, "limit": {"context": 1000, "output": 100}}
    config["provider"]["scripted"]["models"]["claude-opus-4-6"] = thinking
    config["command"] = {"ship": {"template": "Ship it.", "description": "Ships"}}
    config["compaction"] = {"auto": False}
    gateway.env["OPENCODE_CONFIG_CONTENT"] = json.dumps(config)
    await gateway.start()
    await told(chat, "/model scripted/claude-opus-4-6", "Model")
    await told(chat, "/effort max", "Effort")
    assert (await exchange(model, chat)).body["output_config"]["effort"] == "max"
    await told(chat, "/context", "10% used")
    assert "/init" not in (await told(chat, "/help", "/ship: Ships")).text
    assert not chat.shown("does not take")
    await told(chat, "/model default", "Model")
    await chat.sees("scripted/scripted does not take the effort max", silent=True)
    await told(chat, "/effort low", "no choice of effort")
