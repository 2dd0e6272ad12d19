"""Consolidation in a running gateway, with the real Claude Code."""

import asyncio
import os
import sqlite3
import time
from contextlib import closing

import pytest

from gateway.testing import Fail, Say, Stall, Tool, eventually
from tests.support.scripts import told

CUE = "Consolidate your notes"
DUPLICATES = {"main/tea": "Ann likes tea.", "main/drinks": "Ann takes milk."}
MERGED = {"main/tea": "Ann likes tea, with milk."}


def use(tool, gate=None, **arguments):
    return Tool(f"mcp__gateway__memory_{tool}", arguments, gate=gate)


def merge(gate=None):
    """The deletion comes first, which is the order that could lose text."""
    return use("delete", name="drinks"), use("write", gate, name="tea", text=MERGED["main/tea"])


class Notes:
    def __init__(self, gateway):
        self._folder = gateway.state_dir / "memory"
        gateway.state_dir.mkdir(0o700, exist_ok=True)

    def put(self, texts):
        for name, text in texts.items():
            file = self._folder / f"{name}.md"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
            os.utime(file, (time.time() - 100 * 86400,) * 2)

    @property
    def texts(self):
        return {f"{f.parent.name}/{f.stem}": f.read_text() for f in self._folder.rglob("*.md")}


@pytest.fixture
def notes(gateway):
    notes = Notes(gateway)
    notes.put(DUPLICATES)
    return notes


def configure(gateway, **settings):
    gateway.config["plugins"]["memory"] = {"consolidation": settings}


async def reload(gateway):
    gateway.save()
    await gateway.call("reload")


async def ended(gateway, run_id=None):
    async def probe():
        found = await gateway.call("memory.changes", id=run_id)
        return found and found[0]["state"] not in ("running", "applying") and found[0]

    return await eventually(probe, "the consolidation to end")


async def consolidate(gateway, **params):
    return await ended(gateway, (await gateway.call("memory.consolidate", **params))["id"])


async def leaves_no_session(gateway):
    async def gone():
        return all(s["child_of"] is None for s in await gateway.call("sessions.list"))

    await eventually(gone, "its session to be deleted")


async def test_a_merge_is_previewed_made_shown_and_undone(gateway, model, chat, notes):
    notes.put({"main/old": "A bicycle."})
    await gateway.start()
    await gateway.call("retrievals.cleanup")
    model.script("oolong", use("get", name="tea"), Say("Tea."))
    chat.say("Is it oolong?")
    await chat.sees("Tea.")
    looks = use("search", query="bicycle"), use("get", name="old")
    model.script('"text": "Tea."', *looks, *merge(), Say("They were *alike*."))
    before = notes.texts

    preview = await gateway.cli("memory", "consolidate", "--dry-run")
    assert "would change 2 notes" in preview.stdout
    assert "-Ann likes tea.\n+Ann likes tea, with milk." in preview.stdout
    assert notes.texts == before
    first = model.calls_for('"text": "Tea."')[0]
    assert sorted(set(first.tools) - {"DeferredToolPlaceholder"}) == [
        f"mcp__gateway__memory_{tool}" for tool in ("delete", "get", "search", "write")
    ]
    assert "Is it oolong?" in first.text
    assert '"retrieved": 1, "begins": "Ann likes tea."' in first.text

    run = (await gateway.cli("memory", "consolidate", "--json")).json()
    assert [change["kind"] for change in run["changes"]] == ["deleted", "rewritten"]
    assert notes.texts == MERGED | {"main/old": "A bicycle."}
    assert "alike" not in model.calls[-1].text
    card = await chat.offered("Undo", about="changed 2 notes")
    assert "-Ann takes milk." in card.text
    assert chat.shown("consolidation") == [card]
    assert len(await gateway.call("retrievals.list")) == 1
    assert (await gateway.call("memory.search", query="bicycle"))[0]["stale"]
    await leaves_no_session(gateway)

    await gateway.call("memory.write", name="tea", text="Coffee now.")
    await chat.press(card, "Undo")
    assert "main/tea.md" in (await chat.sees("is undone in part")).text
    assert notes.texts == before | {"main/tea": "Coffee now."}
    await gateway.call("memory.write", name="tea", text=MERGED["main/tea"])
    assert "is undone." in (await gateway.cli("memory", "undo", run["id"])).stdout
    assert notes.texts == before
    assert "There is no consolidation x." in (await gateway.cli("memory", "undo", "x")).stderr


async def test_limits_hold_whatever_the_model_asks(gateway, model, chat, notes):
    notes.put({"main/tea": "---\r\npinned: true\r\n---\r\nAnn likes tea."})
    gateway.config["plugins"]["retrieval_log"] = {"enabled": False}
    configure(gateway, max_changes=2, groups=["test:team"])
    bob, team, club = gateway.chat("2"), gateway.chat(group="team"), gateway.chat(group="club")
    await gateway.start()
    for where in (chat, bob, team, club):
        where.say(f"secret of {where.id}")
        await where.sees(model.default_reply)
    before = notes.texts

    model.script(CUE, *merge(), use("write", name="third", text="No."), Say("Merged."))
    run = await consolidate(gateway, agent="main")
    last = model.calls_for(CUE)[-1]
    assert "only 2 notes" in last.tool_results[0]
    assert [c.id for c in (chat, bob, team, club) if f"secret of {c.id}" in last.text] == ["team"]
    assert run["chats_left_out"] == 3
    card = await chat.offered("Apply", about="is pinned")
    assert notes.texts == before

    bob.say(f"/memory apply {run['id']}")
    await bob.sees("Only an admin may apply")
    assert not bob.shown("Ann")
    await chat.press(card, "Apply")
    await chat.offered("Undo")
    assert notes.texts == MERGED


async def test_a_night_has_one_run_even_if_the_gateway_is_killed_half_way(
    gateway, model, chat, notes
):
    busy, half_way = asyncio.Event(), asyncio.Event()
    model.script("work", Say("Worked.", gate=busy))
    await gateway.start()
    chat.say("work")
    await model.wait_for("work")
    configure(gateway, nightly=True, quiet_for=0.1)
    await reload(gateway)
    model.script('"text": "Worked."', *merge(half_way), Say("Merged."))  # So it has waited.
    busy.set()
    await model.wait_for('"text": "Worked."', 2)

    await gateway.kill()
    assert notes.texts == DUPLICATES
    half_way.set()
    await gateway.start()
    await chat.offered("Undo")
    assert notes.texts == MERGED
    await leaves_no_session(gateway)

    await gateway.kill()  # And as if that had been between the write and the deletion:
    notes.put({"main/drinks": DUPLICATES["main/drinks"]})
    with closing(sqlite3.connect(gateway.state_dir / "gateway.db")) as db, db:
        db.execute("UPDATE memory_consolidations SET state = 'applying', told = 0")
    gateway.config["agents"]["other"] = gateway.agent
    gateway.config["channels"]["test"]["agent"] = "main"
    await gateway.start()
    await eventually(lambda: gateway.call("memory.changes", agent="other"), "the next agent's run")
    assert (await ended(gateway))["answer"] == "Nothing is new, so the agent was not asked."
    assert notes.texts == MERGED
    assert [run["state"] for run in await gateway.call("memory.changes", agent="main")] == ["done"]
    assert len(chat.shown("consolidation")) == 1


async def test_a_run_that_fails_or_hangs_changes_nothing_and_says_so(gateway, model, chat, notes):
    await gateway.start()
    model.script(CUE, use("delete", name="drinks"), Fail(400, "no credit"))
    failed = await gateway.cli("memory", "consolidate")
    assert failed.code == 1
    assert "no credit" in failed.stdout
    await chat.sees("no credit", silent=True)

    configure(gateway, timeout=1)
    await reload(gateway)
    model.script(CUE, use("delete", name="drinks"), Stall())
    await gateway.call("memory.consolidate")
    await chat.sees("not done after 1 s", silent=True)
    assert notes.texts == DUPLICATES
    await leaves_no_session(gateway)
    assert not [p for p in gateway.processes() if "claude" in p.name()]


async def test_a_sessions_slips_lose_no_text(gateway, model, chat, notes):
    gateway.config["channels"]["test"]["admins"] = ["1", "2"]
    other_admin, gate = gateway.chat("2"), asyncio.Event()
    notes.put({"shared/deploys": "On Tuesdays.", "main/secret": "To be forgotten."})
    await gateway.start()

    invalid = use("write", name="tea", corpus="all", text=MERGED["main/tea"])
    model.script(CUE, invalid, use("delete", name="drinks"), Say("Merged."))
    assert (await consolidate(gateway))["state"] == "proposed"

    model.calls.clear()
    model.script(
        CUE,
        use("get", name="secret"),
        use("write", gate, name="secret", text="Back again."),
        use("write", name="deploys", text="On Fridays."),
        use("write", name="new", text="Fresh words."),
        use("get", name="new"),
        Say("Done."),
    )
    run = await gateway.call("memory.consolidate", dry_run=True)
    await model.wait_for(CUE, 2)
    await told(chat, "/memory delete secret", "Deleted")
    gate.set()
    assert [c["note"] for c in (await ended(gateway, run["id"]))["changes"]] == ["main/new.md"]
    assert model.calls_for(CUE)[-1].tool_results == ["Fresh words."]

    await leaves_no_session(gateway)
    await told(chat, "/memory undo", "/memory undo ID")
    chat.say(f"/memory apply {run['id']}")
    await other_admin.offered("Undo", about="Fresh words.")


async def test_doctor_finds_names_that_mean_nothing(gateway):
    configure(gateway, agents=["mian"], groups=["tset:1"])
    gateway.save()
    findings = (await gateway.cli("doctor")).stdout
    assert "mian: unknown agent" in findings and "tset: unknown channel" in findings
