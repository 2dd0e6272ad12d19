"""The real opencode. It is slow to start, so each test is a long story."""

import json

import aiohttp
import psutil
import pytest

from gateway.api import (
    Bound,
    ContextLost,
    Image,
    Notice,
    Ready,
    SetModel,
    SetPermissions,
    ToolStarted,
)
from gateway.testing import Fail, Say, Tool
from gateway_acp.backend import AcpBackend
from tests.agents import PIXEL, SETUP_FILES, opencode_shell, use_opencode
from tests.agents.driver import Driver, launch_of
from tests.plugins.acp import schema


class Opencode(Driver):
    def write(self, line):
        super().write(line)
        schema.check(self.written[-1])


@pytest.fixture
def opencode(gateway, model):
    use_opencode(gateway)
    return lambda **fields: Opencode(
        AcpBackend(), launch_of(AcpBackend(), gateway, **fields), model
    )


async def test_it_is_held_to_the_gateways_permissions(opencode, gateway, model):
    def writing(name):
        return Tool("write", {"filePath": str(gateway.workspace / name), "content": "hello"})

    async def read(path):
        await agent.turn(Tool("read", {"filePath": str(path)}), Say("Done."))
        return "the content" in model.calls[-1].tool_results[0]

    files = [gateway.workspace / "key", gateway.root / "key", gateway.home / "attachment"]
    for file in files:
        file.write_text("the content")
    settings = {"allowed_tools": ["Bash(touch:*)"]}
    async with opencode(agent=settings, protected=files[:2], readable=[gateway.home]) as agent:
        await agent.turn(opencode_shell("touch listed"), Say("Done."))
        assert agent.all(ToolStarted)[0].name == "Shell"
        await agent.asked(opencode_shell("touch a; touch smuggled"), "deny")
        ask = await agent.asked(opencode_shell("> redirected"), "deny")
        assert ask.rules == ("Bash(> redirected)",)
        await agent.turn(opencode_shell('true # in "."\ntouch listed'), Say("Done."))
        elsewhere = {**opencode_shell("touch ../moved").input, "workdir": "sub"}
        (gateway.workspace / "sub").mkdir()
        assert "In `sub`" in (await agent.asked(Tool("bash", elsewhere), "deny")).detail
        assert "+hello" in (await agent.asked(writing("denied"), "deny")).detail
        await agent.asked(Tool("webfetch", {"url": f"{model.url}/page"}), "deny")
        assert [await read(file) for file in files] == [False, False, True]
        assert "task" not in model.calls[-1].tools

        agent.send(SetPermissions("plan"))
        await agent.turn(writing("planned"), Say("Done."))
        assert "plan mode" in str(model.calls[-1].body["messages"][-3:]).lower()
        agent.send(SetPermissions("accept-edits"))
        edits = {name: writing(name) for name in ("accepted", *SETUP_FILES)}
        assert await agent.unasked(edits) == ["accepted"]

        sockets = psutil.Process(agent.process.pid).net_connections()
        for port in (s.laddr.port for s in sockets if s.status == psutil.CONN_LISTEN):
            async with aiohttp.request("GET", f"http://127.0.0.1:{port}/session") as response:
                assert response.status == 401
    made = sorted(path.name for path in gateway.workspace.iterdir())
    assert made == ["accepted", "key", "listed", "sub"]
    assert "GET /page" not in model.unhandled


async def test_a_conversation_from_its_instructions_to_its_fork(opencode, model):
    async with opencode(agent={"instructions": "Be brief."}) as agent:
        first = await agent.turn(
            Say("First answer.", chunks=3), images=(Image("image/png", PIXEL),)
        )
        assert (first.text, first.usage.output_tokens) == ("First answer.", 10)
        assert "Be brief." in model.calls_for(first.prompts[0])[0].text
        assert agent.all(Ready)[-1].models == ("scripted/scripted",)

        agent.send(SetModel("no/such"))
        failed = await agent.turn(Fail(400, "a bad request"))
        assert failed.outcome == "failed" and "a bad request" in failed.text
        assert "keeps `scripted/scripted`" in agent.all(Notice)[0].text

        assert (
            await agent.turn(text="/compact", command=True)
        ).text == "Compacted the conversation."
        session = agent.all(Bound)[0].resume_id

    async with opencode(resume_id=session, fork=True) as agent:
        assert (await agent.turn(Say("Forked."))).text == "Forked."
        assert "First answer." not in str(agent.events)
        assert agent.all(Bound)[0].resume_id != session

    async with opencode(resume_id="ses_gone") as agent:
        assert isinstance(await agent.next(ContextLost | Ready), ContextLost)


async def test_the_check_shakes_hands_and_leaves_no_process(opencode):
    before = psutil.Process().children(recursive=True)
    (finding,) = await AcpBackend().check(opencode().launch)
    assert finding.level == "ok" and "OpenCode 1." in finding.text
    assert psutil.Process().children(recursive=True) == before


#: Holds opencode up at the reply to a permission, as a busy machine may, for longer than its own
#: server keeps an idle connection.
STALL = """
export const Stall = async () => {
  const { fetch } = globalThis;
  let stalled = false;
  globalThis.fetch = Object.assign((request, options) => {
    if (!stalled && request.url?.includes("/reply")) {
      stalled = true;
      Bun.sleepSync(7000);
    }
    return fetch(request, options);
  }, fetch);
  return {};
};
"""


async def test_an_answer_is_not_lost_with_an_idle_connection(opencode, gateway):
    (plugin := gateway.root / "stall.js").write_text(STALL)
    config = json.loads(gateway.env["OPENCODE_CONFIG_CONTENT"]) | {"plugin": [plugin.as_uri()]}
    gateway.env["OPENCODE_CONFIG_CONTENT"] = json.dumps(config)
    async with opencode() as agent:
        await agent.asked(opencode_shell("touch allowed"), "allow")
    assert (gateway.workspace / "allowed").exists()
