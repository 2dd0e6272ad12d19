import os
import shutil
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest

from gateway.api import UserError
from gateway_memory.extension import Memory
from gateway_memory.folder import Folder
from gateway_memory.notes import Note, named
from gateway_memory.settings import MemorySettings
from gateway_memory.store import Store


async def test_the_next_search_sees_every_kind_of_edit(store, put, find):
    assert await find("apple") == []
    file = put("main/fruit", "apple")
    assert await find("apple") == ["fruit"]

    before = file.stat()
    file.write_text("lemon")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (await find("apple"), await find("lemon")) == ([], ["fruit"])

    await store.write(Note("main", "fruit"), "melon")
    assert (await find("lemon"), await find("melon")) == ([], ["fruit"])

    file = file.rename(file.with_name("food.md"))
    assert await find("melon") == ["food"]
    file.unlink()
    assert await find("melon") == []

    deep = put("main/a/b/c", "plum")
    assert await find("plum") == ["a/b/c"]
    deep.parent.rename(deep.parent.with_name("d"))
    assert await find("plum") == ["a/d/c"]
    put("main/a/d/c", "grape")
    assert await find("grape") == ["a/d/c"]

    shutil.rmtree(file.parent)
    put("main/new", "grape")
    assert await find("grape") == ["new"]


async def test_a_memory_folder_swapped_for_another_is_noticed(tmp_path, put, find):
    put("main/old", "kettle")
    assert await find("kettle") == ["old"]
    (tmp_path / "memory").rename(tmp_path / "backup")
    put("main/new", "kettle")
    assert await find("kettle") == ["new"]


async def test_a_new_note_is_seen_after_a_flood_of_changes(put, find):
    files = [put("main/a", "one"), put("main/b", "two")]
    await find("one")
    for _ in range(9000):
        for file in files:
            os.utime(file)
    put("main/last", "kettle")
    assert await find("kettle") == ["last"]


async def test_edits_made_while_no_gateway_ran_are_seen(tmp_path, put, find, store):
    gone, _ = put("main/gone", "kettle"), put("main/changed", "teapot")
    await find("kettle")
    gone.unlink()
    put("main/changed", "kettle")
    with closing(Store(tmp_path, 100)) as later:
        assert [h.note.name for h in await later.search("main", "all", "kettle", 8)] == ["changed"]


@pytest.mark.parametrize("damage", ["garbage", "another version"])
async def test_a_useless_index_is_rebuilt_from_the_files(tmp_path, put, find, damage):
    put("main/a", "kettle")
    index = tmp_path / "memory-index.db"
    if damage == "garbage":
        index.write_bytes(b"not a database" * 500)
    else:
        with closing(sqlite3.connect(index)) as db:
            db.execute("PRAGMA user_version = 99")
    assert await find("kettle") == ["a"]


async def test_indexing_needs_no_other_program_and_its_failure_is_reported(
    tmp_path, put, find, store, monkeypatch
):
    monkeypatch.setenv("PATH", "")
    put("main/a", "kettle")
    (tmp_path / "memory-index.db").mkdir()
    with pytest.raises(UserError, match=r"Could not index the notes.*memory-index\.db"):
        await find("kettle")
    (tmp_path / "memory-index.db").rmdir()
    assert await store.reindex(["main"]) == (1, {})


async def test_a_note_that_cannot_be_read_is_named_and_spares_the_rest(put, store, monkeypatch):
    def read(folder, name, read=Folder.read):
        if name == "locked":
            raise PermissionError(13, "Permission denied")
        return read(folder, name)

    monkeypatch.setattr(Folder, "read", read)  # File modes would not stop root.
    put("main/locked", "kettle")
    put("main/binary", "").write_bytes(b"\xff\0kettle")
    count, unreadable = await store.reindex(["main"])
    assert count == 0 and unreadable["main/locked.md"] == "Permission denied"
    assert "not UTF-8" in unreadable["main/binary.md"]


@pytest.mark.parametrize(
    "name",
    ["../x", "a/../../x", "/x", "", " ", "a//b", ".stale", "a\\b", "a\n", "\ud800", "é" * 121],
)
def test_a_name_cannot_leave_the_folder(name):
    with pytest.raises(UserError, match="cannot name a note"):
        named("main", "personal", name)


async def test_links_and_special_files_are_not_notes(tmp_path, put, find, store):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "file.md").write_text("kettle")
    folder = put("main/a", "teapot").parent
    await find("teapot")
    (folder / "link.md").symlink_to(outside / "file.md")
    (folder / "through").symlink_to(outside)
    os.mkfifo(folder / "pipe.md")

    assert await find("kettle") == []
    assert await store.reindex(["main"]) == (1, {})
    for name in ("link", "through/file", "pipe"):
        with pytest.raises(UserError, match="There is no note"):
            await store.read("main", "all", name)
        with pytest.raises(UserError, match="There is no personal note"):
            await store.delete(Note("main", name))
    with pytest.raises(UserError, match="through is a link"):
        await store.write(Note("main", "through/file"), "changed")
    await store.write(Note("main", "link"), "changed")
    assert (outside / "file.md").read_text() == "kettle"


async def test_a_failed_write_leaves_the_note_as_it_was(put, store, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    file = put("main/a", "before")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(UserError, match="No space left"):
        await store.write(Note("main", "a"), "after")
    assert [(f.name, f.read_text()) for f in file.parent.iterdir()] == [("a.md", "before")]


@pytest.mark.parametrize(
    ("name", "text", "problem"),
    [("core", "x" * 101, "at most 100"), ("a", "x" * 50_001, "50,000"), ("a", " ", "empty")],
    ids=["core", "long", "empty"],
)
async def test_text_past_a_limit_is_refused(store, name, text, problem):
    with pytest.raises(UserError, match=problem):
        await store.write(Note("main", name), text)


def test_no_spelling_gets_around_an_approval():
    assert named("main", "personal", "CORE.md").is_guarded
    assert not named("main", "personal", "projects/core").is_guarded
    with pytest.raises(UserError, match="no folder of its own"):
        named("Shared", "personal", "a")


async def test_core_notes_are_loaded_within_their_budget(tmp_path, put):
    put("shared/core", "For\0 all.")
    put("main/core", "x" * 100 + "beyond")
    put("other/core", "Not mine.")
    settings = MemorySettings(core_budget=100)
    text = await Memory(SimpleNamespace(state_dir=tmp_path), settings).instructions("main")
    assert "For all." in text
    assert "x" * 100 + "\n[The rest is over the budget." in text
    assert "Not mine." not in text
