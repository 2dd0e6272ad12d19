"""Today's gateway, started on what a killed release left, finishes that release's work.

The tests share one gateway, and each keeps to chats of its own.
"""

import json
import shutil
from types import SimpleNamespace

import pytest
import pytest_asyncio

from gateway.testing import ChatMessage, Installation, ModelAPI, Say, claude_binary, eventually
from tests.release import files
from tests.release.compare import lost
from tests.release.installation import delivered, equip, host_client, link, sent, start_host
from tests.release.replay import UNREAD, WAITING

pytestmark = pytest.mark.asyncio(loop_scope="module")

#: Stands where the release's agent stood in its output. Once it is told anything, it says the rest.
STAND_IN = """
head -c "$1" /dev/zero; read -r blank
read -r line; printf '%s\n' "$line" > "$2.told"; cat "$2.lines"; exec cat > /dev/null
"""


async def revive_waiting_agents(gateway, thaw):
    """As after an upgrade in place, the host still runs them, under the same launch ids."""
    states = files.live_states(gateway.state_dir)
    processes = {chat: states[chat]["process"] for chat in WAITING}
    for record in list(gateway.state_dir.glob("host/launches/*/record.jsonl")):
        if any(process["launch"] in record.read_text() for process in processes.values()):
            shutil.rmtree(record.parent)
    await start_host(gateway)
    async with host_client(gateway) as host:
        for chat, process in processes.items():
            lines = "".join(f"{line}\n" for line in thaw.agents[chat]["lines"])
            (gateway.home / f"{chat}.lines").write_text(lines)
            argv = ["sh", "-c", STAND_IN, "sh", str(process["offset"]), chat]
            launch = {"launch": process["launch"]}
            await host("spawn", argv=argv, cwd=str(gateway.home), env=gateway.env, **launch)
            await host("write", b"\n", seq=process["seq"] - (chat == "owed"), **launch)
            assert (await host("read", offset=0, wait=30, **launch))["body"]

            async def in_place(launch=launch, offset=process["offset"]):
                return "error" not in await host("read", offset=offset, **launch)

            await eventually(in_place, "the stand-in to reach its place")
        return await host("read", launch="ended", offset=0)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def upgraded(release):
    async with ModelAPI("unscripted") as model, Installation(model) as gateway:
        thaw = files.Thaw(release, gateway)
        equip(gateway)
        link(gateway, "later", claude_binary())
        thaw.write_files(gateway.root)
        (gateway.workspace / "go").touch()
        for cue in ("held", "new", "prompt", "parked"):
            model.script(f"cue-{cue}", Say(f"answer-{cue}"))
        ended_launch = await revive_waiting_agents(gateway, thaw)
        await gateway.start(save=False)
        yield SimpleNamespace(gateway=gateway, thaw=thaw, ended_launch=ended_launch)
        assert "Traceback" not in gateway.log
        assert "unreadable" not in gateway.log + (gateway.root / "host.log").read_text()


@pytest.fixture
def gateway(upgraded):
    yield upgraded.gateway
    print(upgraded.gateway.log)


@pytest.fixture
def notes(upgraded):
    return upgraded.thaw.notes


async def told(gateway, chat):
    file = gateway.home / f"{chat}.told"
    return json.loads(await eventually(lambda: file.exists() and file.read_text(), file.name))


async def press_first_button(gateway, notes, chat):
    card = ChatMessage("", notes["buttons"][chat], silent=False)
    await gateway.chat(chat).press(card, next(iter(card.buttons)))


@pytest.mark.parametrize("chat", UNREAD)
async def test_an_answer_that_waited_in_the_spool_is_delivered(gateway, chat):
    await gateway.chat(chat).sees("answer-0pty" if chat == "unread-pty" else f"answer-{chat}")


@pytest.mark.parametrize("chat", ["approval-claude", "approval-codex", "approval-acp", "question"])
async def test_the_buttons_of_an_open_request_still_answer_it(upgraded, gateway, notes, chat):
    session = await gateway.session(chat=chat, state="asking")
    tasks = {"approval-claude": ["the audit"], "approval-codex": ["sleep 600"]}.get(chat, [])
    assert [task["description"] for task in session["background"]] == tasks
    await press_first_button(gateway, notes, chat)
    assert lost(upgraded.thaw.agents[chat]["outcome"]["told"], [await told(gateway, chat)]) == []
    await gateway.chat(chat).sees(f"answer-{chat}")
    if chat == "approval-claude":
        await gateway.chat(chat).sees("the report")


async def test_a_call_of_our_own_tool_runs_once_it_is_allowed(gateway, notes):
    await press_first_button(gateway, notes, "own-tool")
    await gateway.chat("own-tool").sees("answer-own-tool")
    [schedule] = await gateway.call("schedules.list", to="test:own-tool")
    assert schedule["prompt"] == "water the plants"
    assert schedule["id"] in json.dumps(await told(gateway, "own-tool"))


async def test_a_line_that_the_host_never_got_reaches_the_agent(gateway):
    assert (await told(gateway, "owed"))["message"]["content"] == "cue-owed"
    await gateway.chat("owed").sees("answer-owed")


async def test_a_lost_turn_is_reported_and_the_held_message_runs(gateway, notes):
    assert "cue-endless" in (await delivered(gateway, "held", "cut off"))["text"].replace("\\", "")
    await delivered(gateway, "held", "answer-held")

    def progress_removed():
        return any(m["id"] == notes["progress"] and m.get("deleted") for m in sent(gateway, "held"))

    await eventually(progress_removed, "the old progress message to go")


async def test_a_deferred_prompt_goes_with_the_next_message(gateway):
    await gateway.call("sample.say", chat="deferred", text="anything else?")
    await eventually(
        lambda: any("the early news" in call.text for call in gateway.model.calls), "the prompt"
    )


async def test_a_message_a_press_and_a_prompt_leave_the_inbox(gateway):
    for text in ("waited for the message", "waited for the press", "answer-new", "answer-prompt"):
        await delivered(gateway, "new", text)
    prompt = gateway.model.calls_for("cue-new")[0].text
    assert "the quoted words" in prompt and "menu.txt" in prompt


async def test_a_parked_message_runs_at_the_press_of_its_button(gateway, notes):
    await gateway.call("sample.press", chat="parked", text=notes["buttons"]["parked"]["Run it"])
    await delivered(gateway, "parked", "answer-parked")


async def test_a_half_sent_message_is_finished_as_it_was_split(gateway):
    await eventually(lambda: len(sent(gateway, "half-sent")) == 3, "the rest of it")
    second, third, file = sent(gateway, "half-sent")
    assert (second["text"], second["markup"]) == ("stuck second", [{"bold": 12}])
    assert second["unsure"] and not third["unsure"]
    assert (third["text"], third["buttons"]) == ("third", {"Again": "/wait again"})
    assert file["file"] == ["report.txt", "the report"]


async def test_a_pending_edit_reaches_its_message(gateway, notes):
    await delivered(gateway, "amended", "Stopped")
    notice, edit, _ = sent(gateway, "amended")
    assert notice["text"] == "stuck notice"
    assert (edit["id"], edit["edit"], edit["buttons"]) == (notes["card"], True, {})


async def test_a_failed_message_can_be_tried_again(gateway):
    [failed] = [m for m in await gateway.call("outbox.list") if m["state"] == "failed"]
    assert failed["error"] == "not today"
    await gateway.call("outbox.retry", id=failed["id"])
    await delivered(gateway, "failed", "once refused")


async def test_an_interrupted_update_is_answered(gateway):
    await delivered(gateway, "update", "ended during the update")


async def test_an_admins_limit_on_a_group_holds(gateway):
    group = gateway.chat(group="group")
    group.say("/mode ask", user="admitted")
    await group.sees("Only an admin may loosen")


async def test_a_waiting_code_still_pairs(gateway, notes):
    [view] = [view for view in notes["views"] if view["operation"] == "pair.list"]
    assert lost(view["result"], await gateway.call("pair.list")) == []
    [code] = [pairing["code"] for pairing in view["result"] if pairing["code"]]
    assert (await gateway.call("pair.admit", code=code))["user"] == "stranger"


async def test_history_schedules_notes_and_plugins_data_read_as_before(gateway, notes):
    for view in notes["views"]:
        if view["operation"] != "pair.list":
            now = await gateway.call(view["operation"], **view["params"])
            assert lost(view["result"], now, view["operation"]) == []
    of_its_process = ("state", "pid", "used_at")
    before = {key: value for key, value in notes["session"].items() if key not in of_its_process}
    assert lost(before, await gateway.call("sessions.get", session=before["id"])) == []
    listed = await gateway.call("memory.list", agent="main")
    stale = {note["name"]: note["stale"] for note in listed}
    assert stale == {"deploys": False, "unused": True, "team": False}
    [hit] = await gateway.call("memory.search", agent="main", query="Fridays")
    assert hit["name"] == "deploys"


async def test_a_browsers_folder_is_found(gateway):
    chat = gateway.chat(group="browsing")
    chat.say("/browser")
    await chat.sees("needs the browser extra")


async def test_a_service_that_ended_meanwhile_wakes_its_session(gateway):
    def woken():
        return [call.text for call in gateway.model.calls if "service job has ended" in call.text]

    assert "Exit code: 3" in (await eventually(woken, "the session to wake"))[0]


async def test_the_hosts_records_load(upgraded, gateway, notes):
    assert lost(notes["launch"], upgraded.ended_launch) == []
    async with host_client(gateway) as host:
        assert lost(notes["service"], await host("service.describe", name="ended")) == []
        assert (await host("service.logs", name="ended"))["text"].strip() == "up green"
        web = await host("service.describe", name="web")
        assert (web["spec"]["detached"], web["spec"]["restart"]) == (True, "always")
