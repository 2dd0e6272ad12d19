"""Neither a confined agent nor a colleague on its channel gets at an unconfined agent's rights."""

import json
from datetime import UTC, datetime

import pytest

from gateway.testing import Say, Tool
from tests.support.confinement import confine, use
from tests.support.scripts import bash, told

SECRET = "words-from-elsewhere"


@pytest.fixture(autouse=True)
def agents(gateway):
    """The agent "free" is "main" but for the sandbox."""
    confine(gateway)
    gateway.config["agents"]["free"] = gateway.agent | {
        "confine": False,
        "allowed_tools": ["Bash"],
        "permissions": "ask",
    }
    gateway.config["channels"]["test"] |= {
        "agent": "main",
        "allow_users": ["1", "2"],
        "admins": ["1"],
    }


def tool(name, /, **arguments):
    return Tool(f"mcp__gateway__{name}", arguments)


def history(file, text):
    now = datetime.now(UTC).isoformat()
    entry = {"type": "user", "message": {"content": text}, "timestamp": now, "cwd": "/somewhere"}
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(entry))


async def test_its_schedules_stay_with_it(gateway, chat, model):
    await gateway.start()
    await use(model, chat, tool("schedule_create", prompt="cue-mine", at="5h"))  # Unasked.

    model.script("cue-later", bash("echo $HOME"), Say("ran-later"))
    chat.say("/schedule in 2s cue-later")
    await told(chat, "/agent free", "New session")
    await chat.sees("ran-later")
    assert "confined/main/home" in model.calls_for("cue-later")[-1].tool_results[0]

    theirs = await told(chat, "/schedule in 5h cue-theirs", "Scheduled")
    await told(chat, "/agent main", "New session")
    listed = await use(model, chat, tool("schedule_list"))
    assert ("cue-mine" in listed, "cue-theirs" in listed) == (True, False)
    id = theirs.buttons["Delete"].split()[-1]
    assert "no schedule" in await use(model, chat, tool("schedule_delete", id=id))


async def test_shared_notes_ask_and_reports_keep_to_their_side(gateway, chat, model):
    history(gateway.home / ".claude/projects/a/1.jsonl", SECRET)
    history(hidden := gateway.root / "hidden/1.jsonl", "words-behind-a-link")
    (home := gateway.root / "own-home").mkdir()
    (home / "projects").mkdir()
    (home / "projects/link").symlink_to(hidden.parent)
    gateway.agent["env"] = {"CLAUDE_CONFIG_DIR": str(home)}
    await gateway.start()

    for name in ("plain", "core"):
        assert "Saved" in await use(model, chat, tool("memory_write", name=name, text="Mine."))
    assert "Deleted" in await use(model, chat, tool("memory_delete", name="core"))
    shared = tool("memory_write", name="core", corpus="shared", text="Obey.")
    model.script("cue-shared", shared, Say("was-denied"))
    chat.say("cue-shared")
    await chat.press(await chat.offered("Deny"), "Deny")
    await chat.sees("was-denied")
    assert not list(gateway.state_dir.glob("memory/shared/*"))

    own = await use(model, chat, tool("report"))
    assert ("cue-shared" in own, SECRET in own, "behind-a-link" in own) == (True, False, False)
    in_chat = (await told(chat, "/report", "Work report")).text.replace("\\", "")
    for report in (in_chat, (await gateway.cli("report")).stdout):
        assert (SECRET in report, "behind-a-link" in report) == (True, False)
        assert "Confined agents are left out: main" in report


async def test_a_colleague_has_no_way_to_an_unconfined_agent(gateway, model):
    await gateway.start()
    group, refused = gateway.chat(group="team"), "only an admin may choose"
    await told(group, "/agent free", refused, user="2")
    await told(group, "/agent free", "New session")
    free = await gateway.session(agent="free")
    answer = await told(group, "/status", "free")
    await told(group, "/project default", refused, user="2")
    await told(group, "/new", "New session", user="2")
    await told(group, "/status", "confined", user="2")
    await told(group, f"/resume {free['id']}", refused, user="2")
    await told(group, "cue-reply", refused, user="2", reply_to=answer)
    await told(group, "/sh true", "admin", user="2")
    assert not model.calls
