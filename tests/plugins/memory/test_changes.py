import os
import time
from types import SimpleNamespace

import pytest

from gateway_memory import changes
from gateway_memory.folder import Folder
from gateway_memory.store import Store

SECOND = 10**9


@pytest.fixture
def later(monkeypatch):
    """Every file's last change is long past."""
    clock = SimpleNamespace(time_ns=lambda: time.time_ns() + 60 * SECOND)
    monkeypatch.setattr(changes, "time", clock)


@pytest.fixture
def reads(monkeypatch):
    names = []

    def read(folder, name, read=Folder.read):
        names.append(name)
        return read(folder, name)

    monkeypatch.setattr(Folder, "read", read)
    return names


async def test_an_edit_through_a_hard_link_elsewhere_is_seen(tmp_path, put, find):
    os.link(put("main/fruit", "apple"), link := tmp_path / "elsewhere.md")
    assert await find("apple") == ["fruit"]
    link.write_text("lemon")
    assert await find("lemon") == ["fruit"]


async def test_only_changed_notes_are_read_again_even_after_a_restart(
    tmp_path, put, find, later, reads
):
    put("main/same", "kettle")
    put("main/deep/edited", "kettle")
    await find("kettle")
    reads.clear()
    put("main/deep/edited", "a blue teapot")
    assert await find("teapot") == ["deep/edited"]
    restarted = Store(tmp_path, 100)
    assert len(await restarted.search("main", "all", "kettle teapot", 8)) == 2
    restarted.close()
    assert reads == ["deep/edited"]


@pytest.mark.parametrize(
    ("changed_at", "age", "again"),
    [
        (5 * SECOND + 1, SECOND // 20, True),
        (5 * SECOND + 1, SECOND, False),
        (5 * SECOND, SECOND, True),
        (5 * SECOND, 3 * SECOND, False),
    ],
)
def test_a_file_is_reported_again_while_its_clock_may_not_have_ticked(
    tmp_path, monkeypatch, changed_at, age, again
):
    monkeypatch.setattr(changes, "_stamps", lambda folder: {"a.md": (1, 1, changed_at, changed_at)})
    monkeypatch.setattr(changes, "time", SimpleNamespace(time_ns=lambda: changed_at + age))
    scanner = changes.ChangeScanner(tmp_path, {})
    assert "a.md" in scanner.scan()
    assert ("a.md" in scanner.scan()) is again
