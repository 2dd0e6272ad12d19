"""A note that is not UTF-8 is named wherever it would have been used, and is left as it is."""

import subprocess

import pytest

from gateway.api import UserError
from gateway.testing import Say, Tool
from gateway_memory.notes import Note

TEXT = "# Lunch\nThe café opens at noon."


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
async def test_it_is_neither_read_nor_replaced_until_it_is_mended(store, put, find, encoding):
    (file := put("main/lunch", "")).write_bytes(data := TEXT.encode(encoding))
    named = r"main/lunch\.md: line \d is not UTF-8 text"
    with pytest.raises(UserError, match=named):
        await store.read("main", "all", "lunch")
    with pytest.raises(UserError, match=named):
        await store.write(Note("main", "lunch"), "The caf? opens at one.")
    assert file.read_bytes() == data
    assert await find("noon") == [] and "main/lunch.md" in await store.left_out("main", "all")
    assert await store.left_out("main", "shared") == ""

    file.write_bytes(TEXT.encode("utf-8-sig"))
    assert await find("cafe") == ["lunch"] and await store.left_out("main", "all") == ""


async def test_a_note_that_is_cut_within_a_character_is_still_text(store, put):
    put("main/long", "a" + "é" * 2**19)
    assert (await store.read("main", "all", "long"))[1].endswith("éé")


async def test_the_chat_the_agent_and_the_command_line_are_told(gateway, model, chat):
    (folder := gateway.state_dir / "memory" / "main").mkdir(parents=True)
    (folder / "core.md").write_bytes(TEXT.encode("cp1252"))
    named = "line 2 is not UTF-8"
    model.script("look", Tool("mcp__gateway__memory_search", {"query": "noon"}), Say("looked"))
    await gateway.start()
    chat.say("/memory")
    await chat.sees(named)
    chat.say("look")
    await chat.sees("looked")
    first, second = model.calls_for("look")
    assert named in str(first.body["system"]) and named in str(second.body["messages"][-1])

    argv = [*gateway.command, "memory", "write", "lunch", "-", "--config", gateway.config_path]
    data = TEXT.encode("cp1252")
    written = subprocess.run(argv, input=data, env=gateway.env, capture_output=True, timeout=60)
    assert named.encode() in written.stderr and not (folder / "lunch.md").exists()
