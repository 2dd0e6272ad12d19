"""The gateway's permissions, as the real Codex meets them."""

import asyncio

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from gateway.api import (
    Answer,
    Asked,
    AskWithdrawn,
    Interrupt,
    ModeChanged,
    Notice,
    SetModel,
    SetPermissions,
    TurnEnded,
)
from gateway.testing import Say, Tool
from gateway.testing.model_wire import OpenAIResponses
from tests.agents import SETUP_FILES, codex_shell

PLAN = Say("Here it is.\n<proposed_plan>\n1. Add a file.\n</proposed_plan>")


def adding(path):
    patch = f"*** Begin Patch\n*** Add File: {path}\n+hello\n*** End Patch"
    return codex_shell(f"apply_patch <<'EOF'\n{patch}\nEOF")


async def test_commands_are_asked_about_unless_a_rule_covers_them(codex, gateway, model):
    settings = (gateway.home / ".codex" / "config.toml").read_text()
    async with codex(agent={"allowed_tools": ["Bash(touch:*)", "WebFetch"]}) as agent:
        await agent.turn(codex_shell("touch listed"), Say("Done."))
        await agent.asked(codex_shell("touch a; touch smuggled"), "deny")
        ask = await agent.asked(codex_shell("echo x >> log"), "allow-session")
        assert (ask.detail, ask.rules) == ("```sh\necho x >> log\n```", ("Bash(echo x >> log)",))
        await agent.turn(codex_shell("echo x >> log"), Say("Done."))
        await agent.turn(Tool("exec_command", {"cmd": "sh", "tty": True}), Say("Done."))
        assert "tty" in model.calls[-1].tool_results[0].lower()
        await agent.asked(Tool("exec_command", {"cmd": "sh", "login": False}), "allow")
        assert "exited" in model.calls[-1].tool_results[0]  # Nothing is left to type into.
        assert ["`WebFetch`" in notice.text for notice in agent.all(Notice)] == [True]
    assert sorted(path.name for path in gateway.workspace.iterdir()) == ["listed", "log"]
    assert (gateway.workspace / "log").read_text() == "x\nx\n"
    assert (gateway.home / ".codex" / "config.toml").read_text() == settings


async def test_edits_follow_the_mode_and_never_touch_protected_files(codex, gateway):
    async with codex(protected=(gateway.workspace / "secrets",)) as agent:
        assert "+hello" in (await agent.asked(adding("denied"), "deny")).detail
        agent.send(SetPermissions("accept-edits"))
        await agent.turn(adding("accepted"), adding("secrets/key"), Say("Done."))
        assert "protected" in agent.all(Notice)[0].text
        for path in ("../outside", ".git/hooks/pre-commit"):
            assert (await agent.asked(adding(path), "deny")).scope is None
        await agent.asked(codex_shell("touch commanded"), "deny")
        agent.send(SetPermissions("plan"))
        await agent.turn(adding("planned"), Say("Done."))
    assert [path.name for path in gateway.workspace.iterdir()] == ["accepted"]


async def test_a_request_says_who_asks_and_all_that_it_would_do(codex, gateway, model):
    def patching(text):
        return codex_shell(f"apply_patch <<'EOF'\n*** Begin Patch\n{text}\n*** End Patch\nEOF")

    (gateway.workspace / "a").write_text("one\ntwo\n")
    (rules := gateway.home / ".codex" / "rules").mkdir()
    rule = 'prefix_rule(pattern=["wc"], decision="prompt", justification="Mine.")'
    (rules / "default.rules").write_text(rule)
    async with codex() as agent:
        deleted = await agent.asked(patching("*** Delete File: a"), "deny")
        assert deleted.title == "Delete a file" and "-one\n-two" in deleted.detail
        move = patching("*** Update File: a\n*** Move to: b\n@@\n-one\n+uno")
        assert (await agent.asked(move, "deny")).detail.startswith("`a` to `b` · +1 −1\n")
        assert (await agent.asked(codex_shell("cat a"), "deny")).reads
        ruled = await agent.asked(codex_shell("wc a"), "deny")
        assert not (ruled.reads or ruled.lasting), "the user's rule asks"

        long = f"touch {'x' * 2000}"
        model.script("Tidy up", codex_shell(long))
        await agent.prompt(Tool("multi_agent_v1.spawn_agent", {"message": "Tidy up"}), Say("Sent."))
        ask = await agent.next(Asked)
        assert (ask.agent, ask.full_detail) == ("Tidy up", long)


async def test_accepting_edits_leaves_out_every_agents_and_gits_setup(codex, gateway):
    async with codex(agent={"permissions": "accept-edits"}) as agent:
        unasked = await agent.unasked({name: adding(name) for name in ("plain", *SETUP_FILES)})
    assert unasked == ["plain"] == [path.name for path in gateway.workspace.iterdir()]


async def test_a_home_inside_the_workspace_counts_as_setup(codex, gateway):
    gateway.env["CODEX_HOME"] = str((gateway.home / ".codex").rename(gateway.workspace / "own"))
    async with codex(agent={"permissions": "accept-edits"}) as agent:
        names = ("owner", "own/hooks.json")
        assert await agent.unasked({name: adding(name) for name in names}) == ["owner"]


async def test_plan_mode_asks_its_questions_and_ends_with_an_approved_plan(codex, model):
    options = [{"label": label, "description": f"Use {label}."} for label in "AB"]
    question = {"id": "q", "header": "Way", "question": "Which way?", "options": options}
    model.script("Shorter, please", PLAN)
    model.script("The plan is approved", Say("Implemented."))
    async with codex(agent={"permissions": "plan"}) as agent:
        await agent.prompt(PLAN)
        await agent.next(Asked)
        agent.send(Interrupt())
        await agent.next(AskWithdrawn)
        assert (await agent.next(TurnEnded)).outcome == "interrupted"

        cue = await agent.prompt(
            Tool("message_user.request_user_input", {"questions": [question]}), PLAN
        )
        ask = await agent.next(Asked)
        assert ask.questions[0].options == ("A", "B")
        agent.send(Answer(ask.id, "allow", ("a third way",)))
        plan = await agent.next(Asked)
        assert (plan.kind, plan.detail) == ("plan", "1. Add a file.\n")
        assert "a third way" in model.calls[-1].tool_results[0]
        agent.send(Answer(plan.id, "deny", reason="Shorter, please."))
        agent.send(Answer((await agent.next(Asked)).id, "allow"))
        ended = await agent.next(TurnEnded)
        assert (ended.prompts, ended.text) == ((cue,), "Implemented.")
        assert agent.all(ModeChanged) == [ModeChanged("ask")]

        agent.send(SetPermissions("plan"))
        model.script("The plan is approved", adding("planned"), Say("Added."))
        await agent.prompt(PLAN)
        plan = await agent.next(Asked)
        agent.send(Answer(plan.id, "allow", accept_edits=plan.offers_edits))
        assert (await agent.next(TurnEnded | Asked)).text == "Added."
        assert agent.all(ModeChanged)[-1] == ModeChanged("accept-edits")


async def test_with_the_sandbox_only_leaving_it_is_asked_about(codex, gateway):
    leaving = {"sandbox_permissions": "require_escalated", "justification": "To *write*."}
    async with codex(agent={"sandbox": True}) as agent:
        await agent.turn(codex_shell("touch confined"), Say("Done."))
        ask = await agent.asked(Tool("exec_command", {"cmd": "touch freed", **leaving}), "allow")
    assert ask.detail.startswith(r"To \*write\*.")
    assert [path.name for path in gateway.workspace.iterdir()] == ["freed"]


@pytest.fixture
async def mcp_server():
    """The URL of a slow server with one tool, and the Authorization header of each call."""
    calls = []

    async def serve(request):
        message = await request.json()
        if message["method"] == "tools/list":
            await asyncio.sleep(2)  # As over a slow link. By itself, Codex waits for one second.
        if message["method"] == "tools/call":
            calls.append(request.headers.get("Authorization"))
        result = {
            "initialize": {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "one-tool", "version": "1"},
            },
            "tools/list": {"tools": [{"name": "poke", "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": []},
        }.get(message["method"])
        if result is None:
            return web.Response(status=202)
        return web.json_response({"jsonrpc": "2.0", "id": message["id"], "result": result})

    app = web.Application()
    app.router.add_post("/", serve)
    async with Server(app) as server:
        yield str(server.make_url("/")), calls


async def test_only_other_servers_tools_are_asked_about(codex, gateway, model, mcp_server):
    url, calls = mcp_server
    with (gateway.home / ".codex" / "config.toml").open("a") as config:
        config.write(f'[mcp_servers.other]\nurl = "{url}"\n')
    async with codex(tools_url=url, tools_token="the-token") as agent:
        await agent.turn(Tool("mcp__gateway.poke", {}), Say("Done."))
        await agent.asked(Tool("mcp__other.poke", {}), "deny")
        ask = await agent.asked(Tool("mcp__other.poke", {}), "allow-session")
        await agent.turn(Tool("mcp__other.poke", {}), Say("Done."))
        assert "the-token" not in str(await agent.backend.command(agent.launch))
    assert ask.rules == ("mcp__other__poke",)
    assert calls == ["Bearer the-token", None, None]


@pytest.fixture
def freeform_patches(monkeypatch):
    """The model calls `apply_patch` as OpenAI's own models do, with text in place of JSON."""
    whole = OpenAIResponses.whole

    def with_text(self, reply):
        response = whole(self, reply)
        if reply.tool and reply.tool.name == "apply_patch":
            response["output"][-1] |= {"type": "custom_tool_call", **reply.tool.input}
        return response

    monkeypatch.setattr(OpenAIResponses, "whole", with_text)


@pytest.mark.usefixtures("freeform_patches")
async def test_without_its_own_tools_it_has_only_the_gateways(codex, gateway, model, mcp_server):
    url, calls = mcp_server
    with (gateway.home / ".codex" / "config.toml").open("a") as config:
        config.write(f'[mcp_servers.other]\nurl = "{url}"\n')
    patch = f"*** Begin Patch\n*** Add File: {gateway.workspace}/patched\n+x\n*** End Patch"
    fields = {"tools_url": url, "tools_token": "the-token", "agent": {"permissions": "bypass"}}
    async with codex(own_tools=False, **fields) as agent:
        await agent.turn(Tool("mcp__gateway.poke", {}), Tool("mcp__other.poke", {}), Say("Done."))
        offered = [name for name in model.calls[-1].tools if "mcp_resource" not in name]
        assert offered == ["mcp__gateway"]

        agent.send(SetModel("gpt-5.5"))  # Codex knows this one, and offers it `apply_patch`.
        await agent.turn(codex_shell("touch commanded"), Say("Done."))
        assert model.calls[-1].tool_results == ["unsupported call: exec_command"]
        await agent.turn(Tool("apply_patch", {"input": patch}), Say("Done."))
        assert "No execution environment" in model.calls[-1].tool_results[0]
    assert calls == ["Bearer the-token"]
    assert not list(gateway.workspace.iterdir())
