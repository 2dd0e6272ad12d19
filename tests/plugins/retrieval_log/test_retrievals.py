import itertools
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime
from types import SimpleNamespace

import pytest

from gateway.api import Retrieved
from gateway.testing import Say, Tool, eventually
from gateway_memory.operations import Operations
from gateway_memory.store import Store
from gateway_retrieval_log.extension import CleanupParams, ListParams, RetrievalLog
from gateway_retrieval_log.log import LogFile
from gateway_retrieval_log.settings import RetrievalSettings

DAY = 86400


def plugin(state_dir, **settings):
    async def call(operation, params):
        [found] = [each for each in memory.listed() if each.name == operation]
        return await found.run(found.params.model_validate(params))

    gateway = SimpleNamespace(state_dir=state_dir, agents={"main": None, "other": None}, call=call)
    memory = Operations(gateway, Store(state_dir, 100))
    return RetrievalLog(gateway, RetrievalSettings.model_validate(settings))


def hit(*notes, agent="main", days_ago=0):
    return Retrieved(agent=agent, via="search", notes=notes, at=time.time() - days_ago * DAY)


def note(state_dir, path, text="kettle", days_old=100):
    file = state_dir / "memory" / path
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    os.utime(file, (time.time() - days_old * DAY,) * 2)
    return file


async def marked(state_dir):
    with closing(Store(state_dir, 100)) as store:
        entries = [e for a in ("main", "other") for e in (await store.latest(a, "all", 9))[0]]
    return sorted(entry.note.path for entry in entries if entry.stale)


async def logged(log):
    return [name for event in await log.latest(ListParams()) for name in event["notes"]]


async def stale(log, dry_run=False):
    return sorted(
        entry["note"] for entry in (await log.clean(CleanupParams(dry_run=dry_run)))["stale"]
    )


@pytest.mark.parametrize("switches", [*itertools.product([False, True], repeat=4)], ids=str)
async def test_hits_of_both_tiers_are_logged_only_if_one_tier_has_both_switches_on(
    tmp_path, switches
):
    personal, shared = (
        dict(zip(("cleanup", "record"), pair, strict=True)) for pair in (switches[:2], switches[2:])
    )
    log = plugin(tmp_path, personal=personal, shared=shared)
    await log.observe(hit("main/a.md", "shared/b.md"))
    is_open = (True, True) in (switches[:2], switches[2:])
    assert await logged(log) == (["main/a.md", "shared/b.md"] if is_open else [])


@pytest.mark.parametrize("switch", ["cleanup", "record"])
@pytest.mark.parametrize(("corpus", "default"), [("personal", True), ("shared", False)])
def test_a_switch_resolves_from_the_agent_then_the_global_setting_then_the_default(
    corpus, switch, default
):
    def resolved(**settings):
        return RetrievalSettings.model_validate(settings).is_on("main", corpus, switch)

    flipped, restored = {corpus: {switch: not default}}, {corpus: {switch: default}}
    assert resolved() is default
    assert resolved(agents={"other": flipped}) is default
    assert resolved(**flipped) is not default
    assert resolved(**flipped, agents={"main": {corpus: {}}}) is not default
    assert resolved(**flipped, agents={"main": restored}) is default


async def test_the_log_is_only_appended_to_even_after_a_torn_line(tmp_path):
    log, file = plugin(tmp_path), tmp_path / "retrievals.jsonl"
    await log.observe(hit("main/a.md"))
    before = file.read_bytes() + b'[]\n\xff\n{"agent": "ma'
    file.write_bytes(before)
    await log.observe(hit("main/b.md"))
    await stale(log)
    assert file.read_bytes().startswith(before)
    assert await logged(log) == ["main/b.md", "main/a.md"]


async def test_a_note_goes_stale_after_90_days_unless_retrieved_pinned_or_important(tmp_path):
    log = plugin(tmp_path, shared={"cleanup": True})
    note(tmp_path, "main/deep/unused.md", days_old=91)
    note(tmp_path, "main/young.md", days_old=89)
    note(tmp_path, "main/core.md")
    note(tmp_path, "main/pinned.md", "---\r\npinned: true\r\n---\r\ntext")
    note(tmp_path, "main/seven.md", "---\nimportance: 7\n---\ntext")
    note(tmp_path, "main/six.md", "---\nimportance: 6\npinned: false\n---\npinned: true")
    for path in ("main/used.md", "shared/used.md", "shared/once.md"):
        note(tmp_path, path)
    await log.observe(hit("shared/once.md", days_ago=91))
    await log.observe(hit("main/used.md", days_ago=89))
    await log.observe(hit("shared/used.md", agent="other", days_ago=89))
    assert await stale(log) == ["main/deep/unused.md", "main/six.md", "shared/once.md"]


async def test_stale_notes_rank_last_are_never_deleted_and_revive_when_read(tmp_path):
    log = plugin(tmp_path)
    old = note(tmp_path, "main/old.md", "blue kettle")
    note(tmp_path, "main/new.md", "a kettle, among many other things", days_old=1)
    with closing(Store(tmp_path, 100)) as store:

        async def ranking():
            hits = await store.search("main", "all", "blue kettle", 8)
            return [(hit.note.name, hit.stale) for hit in hits]

        assert await stale(log, dry_run=True) == ["main/old.md"]
        assert await ranking() == [("old", False), ("new", False)]
        await stale(log)
        assert await ranking() == [("new", False), ("old", True)]
        await store.reindex(["main"])
        assert await ranking() == [("new", False), ("old", True)]
        assert old.read_text() == "blue kettle"

        await store.read("main", "all", "old")
        assert await ranking() == [("old", False), ("new", False)]
        assert await stale(log) == []


async def test_a_tier_whose_cleanup_is_switched_off_loses_its_marks(tmp_path):
    for path in ("main/a.md", "other/a.md", "shared/a.md"):
        note(tmp_path, path)
    assert await stale(plugin(tmp_path)) == ["main/a.md", "other/a.md"]
    await stale(plugin(tmp_path, agents={"main": {"personal": {"cleanup": False}}}))
    assert await marked(tmp_path) == ["other/a.md"]


async def test_the_cleanup_runs_once_a_night(tmp_path):
    log = plugin(tmp_path)
    await log.clean_if_due(datetime(2030, 1, 1, 12))
    note(tmp_path, "main/a.md")
    await log.clean_if_due(datetime(2030, 1, 2, 2, 59))
    assert await marked(tmp_path) == []
    await log.clean_if_due(datetime(2030, 1, 2, 3, 5))
    assert await marked(tmp_path) == ["main/a.md"]


async def test_the_cleanup_trims_old_lines_and_leaves_the_others_as_they_are(tmp_path):
    log, file = plugin(tmp_path), tmp_path / "retrievals.jsonl"
    kept = f'{{"at":{time.time() - 89 * DAY},"agent":"main","via":"get","notes":[],"x":1}}\n'
    file.write_text(f"{kept}torn\n")
    await log.observe(hit("main/a.md", days_ago=91))
    (tmp_path / "retrievals.jsonl.draft").write_text("left by a crash " * 100)
    await stale(log, dry_run=True)
    assert await logged(log) == ["main/a.md"]
    await stale(log)
    assert file.read_text() == kept
    assert list(tmp_path.glob("retrievals*")) == [file]


def test_trimming_loses_no_line_that_is_appended_meanwhile(tmp_path):
    def append(number):
        log = LogFile(tmp_path / "log")
        log.append(hit("old", days_ago=2))
        log.append(hit(str(number)))
        log.trim(time.time() - DAY)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(append, range(60)))
    assert sorted(int(event.notes[0]) for event in LogFile(tmp_path / "log")) == [*range(60)]


async def test_a_crash_while_marks_are_moved_does_not_bring_older_ones_back(tmp_path):
    read, unread = note(tmp_path, "main/read.md"), note(tmp_path, "main/unread.md")
    log, old = plugin(tmp_path), read.with_name(".stale.json")
    await log.observe(hit("main/read.md"))
    await stale(log)
    old.write_text(json.dumps({file.stem: file.stat().st_mtime_ns for file in (read, unread)}))
    await Store(tmp_path, 100).migrate_marks()
    assert await marked(tmp_path) == ["main/unread.md"]
    assert not old.exists()


async def test_marks_outlast_a_backup_and_those_in_an_old_one_are_moved(gateway):
    note(gateway.state_dir, "main/a.md")
    gateway.state_dir.chmod(0o700)
    await gateway.start()
    await gateway.call("retrievals.cleanup")
    await gateway.stop()
    shared = note(gateway.state_dir, "shared/b.md")
    shared.with_name(".stale.json").write_text(json.dumps({"b": shared.stat().st_mtime_ns}))
    (gateway.state_dir / "memory-marks/shared.json").unlink()
    await gateway.cli("backup", str(gateway.root / "backup.tar.gz"))
    await gateway.cli("restore", "--force", str(gateway.root / "backup.tar.gz"))
    await gateway.start()
    await eventually(lambda: not shared.with_name(".stale.json").exists(), "the marks to move")
    listed = await gateway.call("memory.list")
    assert {entry["name"]: entry["stale"] for entry in listed} == {"a": True, "b": True}

    gateway.config["plugins"]["memory"] = {"enabled": False}
    gateway.save()
    await gateway.cli("reload")
    assert await gateway.call("retrievals.cleanup") == {"dry_run": False, "stale": []}


async def test_what_an_agent_finds_is_logged_and_kept_from_going_stale(gateway, model, chat):
    note(gateway.state_dir, "main/tea.md")
    note(gateway.state_dir, "shared/kitchen.md")
    note(gateway.state_dir, "main/unused.md", "bicycle")
    gateway.state_dir.chmod(0o700)
    await gateway.start()
    model.script("look", Tool("mcp__gateway__memory_search", {"query": "kettle"}), Say("Found."))
    chat.say("look")
    await chat.sees("Found.")
    (event,) = await eventually(lambda: gateway.call("retrievals.list"), "the log's entry")
    assert sorted(event["notes"]) == ["main/tea.md", "shared/kitchen.md"]

    chat.say("/retrievals")
    assert "main/tea.md" in (await chat.sees("The retrieval log is on")).text
    chat.say("/retrievals stale")
    assert "main/unused.md" in (await chat.sees("Stale notes: 1")).text
    assert "main/tea.md" in (await gateway.cli("retrievals", "list")).stdout
    assert "Marked as stale: 1." in (await gateway.cli("retrievals", "cleanup")).stdout
    chat.say("/memory bicycle")
    await chat.sees("`unused` (stale)")


async def test_switched_off_these_plugins_offer_nothing_and_store_nothing(gateway, model, chat):
    off = {"enabled": False}
    gateway.config["plugins"] |= {"memory": off, "retrieval_log": off, "schedules": off}
    await gateway.start()
    model.script("hello", Say("Hello."))
    chat.say("hello")
    await chat.sees("Hello.")
    request = json.dumps(model.calls_for("hello")[0].body)
    assert "mcp__gateway__reply" in request
    assert "memory_search" not in request
    assert "schedule_create" not in request
    assert not [*gateway.state_dir.glob("memory*"), *gateway.state_dir.glob("retrievals*")]


def test_starting_loads_neither_the_index_nor_cron():
    modules = ", ".join(f"gateway_{p}.extension" for p in ("memory", "retrieval_log", "schedules"))
    program = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"cronsim", "gateway_memory.indexer"} & set(loaded)
