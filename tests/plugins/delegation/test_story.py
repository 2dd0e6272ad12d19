"""Real agents direct each other."""

import asyncio

from gateway.api import POSSIBLE_REPEAT
from gateway.testing import Say, Tool
from tests.agents import codex_shell, opencode_shell
from tests.support.delegation import Child, add_codex, add_opencode, add_worker, wakes
from tests.support.platforms import Telegram
from tests.support.repositories import repository
from tests.support.scripts import bash
from tests.support.telegram_api import TelegramAPI


async def test_two_children_in_worktrees_report_once_across_two_kills(gateway, model):
    repository(gateway.workspace)
    gateway.agent["permissions"] = "accept-edits"
    add_codex(gateway, permissions="accept-edits")
    add_worker(gateway, "worker")
    parser = Child(model, "parser", bash("echo parsed >> parser.txt"), worktree=True)
    patch = "apply_patch <<'P'\n*** Begin Patch\n*** Add File: docs.txt\n+words\n*** End Patch\nP"
    docs = Child(model, "docs", codex_shell(patch), agent="codex", worktree=True)
    model.script("cue-both", parser.call, docs.call, Say("Both are under way."))

    async with TelegramAPI() as api:
        telegram = Telegram(api).install(gateway)
        gateway.config["channels"]["telegram"]["agent"] = "main"
        chat = telegram.dm()
        await gateway.start()
        chat.say("cue-both")
        for agent in "worker", "codex":
            await chat.press(await chat.offered("Allow", about=f"Start {agent}"), "Allow")
        await chat.sees("Both are under way.")
        card = await chat.offered("Allow", about="parser.txt")
        assert "worker: parser" in card.text
        await model.wait_for(docs.cue, 2)

        await gateway.kill()
        docs.gate.set()
        await (await model.wait_for(docs.cue, 2)).done.wait()
        await gateway.start()
        await chat.sees(docs.report)
        await chat.press(card, "Allow")

        model.script(parser.answer, Say(parser.report, gate=(reporting := asyncio.Event())))
        parser.gate.set()
        await model.wait_for(parser.answer)
        await gateway.kill()
        reporting.set()
        await gateway.start()
        await chat.sees(parser.report)
        await gateway.session(agent="main", state="idle", background=[])
        await gateway.stop()

    assert gateway.processes() == []
    first, second = wakes(model)
    assert "(codex) has finished" in first and "1 file +1" in first and "docs.txt" in first
    assert "(worker) has finished" in second and "parser.txt" in second
    for child in parser, docs:
        assert sum(POSSIBLE_REPEAT not in m.text for m in chat.shown(child.report)) == 1
        assert not chat.shown(child.answer)
    [parsed], [documented] = (
        list(gateway.state_dir.glob(f"worktrees/*/*/{name}.txt")) for name in ("parser", "docs")
    )
    assert parsed.read_text() == "parsed\n"
    assert parsed.parent != documented.parent
    assert not list(gateway.workspace.glob("*.txt"))


async def test_codex_directs_an_acp_agent(gateway, model, chat):
    add_codex(gateway, delegates=["opencode"], allowed_tools=["mcp__gateway__delegate"])
    add_opencode(gateway)
    gateway.config["channels"]["test"]["agent"] = "codex"
    child = Child(model, "acp", opencode_shell("touch made"), agent="opencode")
    child.gate.set()
    model.script("cue-go", Tool("mcp__gateway.delegate", child.call.input), Say("under-way"))
    await gateway.start()
    chat.say("cue-go")
    await chat.press(await chat.offered("Allow", about="opencode: acp"), "Allow")
    await chat.sees(child.report)
    assert (gateway.workspace / "made").exists()
