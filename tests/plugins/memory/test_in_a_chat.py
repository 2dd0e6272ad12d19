import json

from gateway.testing import Say, Tool


def use(tool, **arguments):
    return Tool(f"mcp__gateway__memory_{tool}", arguments)


def results(model, cue):
    return [result for call in model.calls_for(cue) for result in call.tool_results]


async def test_an_agent_keeps_notes_and_memory_writes_restart_nothing(gateway, model, chat):
    memory = gateway.state_dir / "memory"
    await gateway.start()

    model.script(
        "own-notes",
        use("write", name="deploys", text="We deploy on Tuesdays."),
        use("write", name="scrap", text="Never mind."),
        use("delete", name="scrap"),
        use("search", query="When is the next deploy?"),
        use("get", name="deploys"),
        use("write", name="../out", text="No."),
        Say("Noted."),
    )
    chat.say("own-notes")
    await chat.sees("Noted.")
    *_, found, read, refused = results(model, "own-notes")
    assert "deploys (personal): We deploy on Tuesdays." in found
    assert "We deploy on Tuesdays." in read
    assert "cannot name a note" in refused
    assert [file.name for file in memory.rglob("*.md")] == ["deploys.md"]
    pid = (await gateway.session(state="idle"))["pid"]

    for cue, step, shown, button in [
        ("cue-core", use("write", name="core", text="Use metric units."), "metric", "Allow"),
        ("cue-share", use("write", name="a", text="Ours.", corpus="shared"), "Ours.", "Deny"),
        ("cue-forget", use("delete", name="core"), "main/core.md", "Deny"),
    ]:
        model.script(cue, step, Say(f"{cue} is over"))
        chat.say(cue)
        card = await chat.offered("Allow")
        assert shown in card.text
        await chat.press(card, button)
        await chat.sees(f"{cue} is over")
        await chat.until(lambda card=card: not card.buttons, "the buttons to go")
    assert sorted(file.name for file in memory.rglob("*.md")) == ["core.md", "deploys.md"]

    await gateway.call("reload")
    session = await gateway.session(state="idle")
    assert (session["pid"], session["restart_pending"]) == (pid, False)

    model.script("afresh", Say("Hello again."))
    chat.say("/new")
    chat.say("afresh")
    await chat.sees("Hello again.")
    assert "Use metric units." in json.dumps(model.calls_for("afresh")[0].body["system"])


async def test_people_reach_notes_from_the_chat_and_the_command_line(gateway, chat):
    guest = gateway.chat("2")
    await gateway.start()
    text = "The *kettle* is \x1b[31mblue."
    written = await gateway.cli("memory", "write", "tea", "-", "--corpus", "shared", input=text)
    assert written.stdout == "Saved tea (shared).\n"
    found = await gateway.cli("memory", "search", "which", "kettle?")
    assert found.stdout == "tea (shared): The *kettle* is \ufffd[31mblue.\n"
    assert (await gateway.cli("memory", "reindex", "--json")).json()["notes"] == 1

    chat.say("/memory")
    assert r"`shared:tea`: The \*kettle\*" in (await chat.sees("Notes: 1")).text
    guest.say("/memory search kettles")
    await guest.sees("shared:tea")
    guest.say("/memory show shared:tea")
    await guest.sees("```\nThe *kettle*")
    guest.say("/memory delete shared:tea")
    await guest.sees("Only an admin")
    chat.say("/memory delete shared:tea")
    await chat.sees("Deleted")
    missing = await gateway.cli("memory", "show", "tea")
    assert (missing.code, missing.stderr) == (1, "Error: There is no note named 'tea'.\n")
