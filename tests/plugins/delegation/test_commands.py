"""/review and /handoff."""

from gateway.testing import Fail, Say, Tool
from tests.agents import codex_shell
from tests.support.delegation import add_codex, add_worker
from tests.support.repositories import IDENTITY, repository
from tests.support.scripts import bash, exchange, told, transcript
from tests.support.stored_sessions import store

REQUEST = "+loose-line"  # The last words of the patch.


async def test_a_review_is_read_only_and_its_findings_can_be_handed_over(gateway, model, chat):
    shop = repository(gateway.workspace)
    gateway.agent["allowed_tools"] = ["Bash"]
    add_codex(gateway)
    add_worker(gateway, permissions="bypass", allowed_tools=["Bash"])
    del gateway.agent["delegates"]
    await gateway.start()
    await told(chat, "/review worker", "nothing to review")
    later = f"GIT_COMMITTER_DATE='2099-01-01 00:00' git {' '.join(IDENTITY)} commit -qam Kept"
    work = f"echo committed-line >> app.py && {later} && echo loose-line > new.py"
    model.script("cue-work", bash(work), Say("worked"))
    await told(chat, "cue-work", "worked")

    write = Tool("Write", {"file_path": str(shop / "meddled"), "content": "x"})
    plan = Tool("ExitPlanMode", {"plan": "first-finding"})
    model.script(REQUEST, write, bash("touch meddled"), plan, Say("second-finding"))
    await chat.press(await told(chat, "/review", "Who is to review?"), "worker")
    findings = await chat.offered("Hand to main", about="second-finding")
    request = model.calls_for(REQUEST)[0].text
    assert not [tool for tool in model.calls_for(REQUEST)[0].tools if "gateway" in tool]
    assert "+committed-line" in request and "> cue-work" in request

    model.script("second-finding", Say("mended"))
    await chat.press(findings, "Hand to main")
    await chat.sees("mended")
    assert "cue-work" in transcript(model.calls_for("second-finding")[0])

    with store(gateway) as db:
        db.execute("DELETE FROM history")
    await chat.press(findings, "Hand to main", expect="no longer kept")

    escalated = {"cmd": "touch meddled", "sandbox_permissions": "require_escalated"}
    steps = codex_shell("touch meddled"), Tool("exec_command", escalated | {"justification": "x"})
    model.script(REQUEST, *steps, Say("third-finding"))
    chat.say("/review codex mind the taxes")
    assert "codex" in (await chat.offered("Hand to main", about="third-finding")).text
    assert "mind the taxes" in model.calls_for(REQUEST)[-1].text
    model.script(REQUEST, Fail(400, "out-of-luck"))
    await told(chat, "/review worker", "The review by `worker` failed")
    assert not chat.shown("without the MCP server")
    assert not (shop / "meddled").exists()
    assert not any("Allow" in message.buttons for message in chat.messages)


async def test_another_agent_carries_on_from_the_history(gateway, model, chat):
    (elsewhere := gateway.root / "elsewhere").mkdir()
    add_codex(gateway)["workspace"] = str(elsewhere)
    await gateway.start()
    await told(chat, "/mode plan", "Permissions")
    await exchange(model, chat, "the password is tulip")
    model.script("cue-limit", Fail(400, "usage limit reached"))
    await told(chat, "cue-limit", "usage limit reached")
    await told(chat, "/handoff cdex", "unknown agent")

    model.script("Carry on where", Say("taken-over"))
    await chat.press(await told(chat, "/handoff", "Who is to carry on?"), "codex")
    await chat.sees("taken-over")
    prompt = model.calls_for("Carry on where")[0].text
    assert "taking this conversation over" in prompt
    assert "tulip" in prompt and "> Agent: answer-" in prompt and "cue-limit" in prompt
    session = await gateway.session(agent="codex", current=True, workspace=str(gateway.workspace))
    assert (await gateway.call("sessions.get", session=session["id"]))["permissions"] == "plan"

    model.script("and back", Say("back-again"))
    await told(chat, "/handoff main and back", "back-again")
    prompt = model.calls_for("and back")[0].text
    assert "tulip" in prompt and "taken-over" in prompt
