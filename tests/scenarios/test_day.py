"""A working day from a phone. `pytest -s` prints the chat as it stands in the evening."""

import asyncio
import textwrap

from gateway.testing import Say, Tool
from tests.support.repositories import commit, repository
from tests.support.scripts import bash

CART = "def total(prices):\n    return sum(prices)\n"
CHECK = 'grep -q round cart.py && echo "2 passed" || { echo "FAILED test_total"; exit 1; }\n'


def edit(file, old, new, **options):
    arguments = {"file_path": str(file), "old_string": old, "new_string": new}
    return Tool("Edit", arguments, **options)


def transcript(platform, chat):
    for message in platform.api.messages(int(chat.id)):
        who = "you" if not message.from_bot else "bot" if message.silent else "BOT"
        lines = [platform.text_of(message), *(f"<{file.name}>" for file in message.attachments)]
        lines.append(" ".join(f"[{button.text}]" for button in message.buttons))
        yield f"{who}  " + textwrap.indent("\n".join(filter(None, lines)), "     ").lstrip()


async def test_a_day_of_fixing_reviewing_and_undoing_in_two_projects(
    gateway, model, platform, chat
):
    shop, _ = (repository(gateway.root / "code" / name) for name in ("shop", "blog"))
    commit(shop, "cart.py", CART)
    commit(shop, "check.sh", CHECK)
    gateway.agent |= {"workspace": str(shop), "project_roots": [str(shop.parent)]}
    cart, warning = shop / "cart.py", "Do not deploy before the migration."
    tests = "".join(f"def test_{n}():\n    assert total([{n}]) == {n}\n\n" for n in range(120))
    model.script(
        "Round the totals",
        bash("sh check.sh"),
        Tool("Read", {"file_path": str(cart)}),
        edit(cart, "sum(prices)", "round(sum(prices), 2)", text=warning),
        Tool("Write", {"file_path": str(shop / "test_cart.py"), "content": tests}),
        bash("sh check.sh"),
        Say("Totals are rounded, and the checks pass."),
    )
    later = asyncio.Event()
    model.script(
        "Make it three",
        Tool("Read", {"file_path": str(cart)}),
        edit(cart, ", 2)", ", 3)"),
        bash("sh check.sh"),
        Say("Three places now.", gate=later),
    )
    model.script("Publish", bash("sh publish.sh"), Say("I will not publish, then."))
    model.script("Where is that", bash("pwd"), Say("In the shop."))
    await gateway.start()

    def rings():
        return len([message for message in chat.messages if not message.silent])

    chat.say("/start")
    await chat.until(rings, "a welcome")
    chat.say("Round the totals to cents")
    await chat.press(await chat.offered("Always allow", about="check.sh"), "Always allow")
    await chat.press(await chat.offered("Always allow", about="cart.py"), "Always allow")
    await chat.sees("the checks pass")
    receipt = await chat.offered("Undo", about="shop · 5 steps, 1 failed · 2 files +361")
    await chat.press(receipt, "Steps")
    assert "exit 1" in (await chat.sees(warning)).text
    before = rings()
    await chat.press(receipt, "Diff")
    await chat.until(lambda: [m for m in chat.messages if m.file], "the diff as a page")
    assert rings() == before + 1

    # With its rules saved, the project asks nothing. Meanwhile the chat goes to another.
    chat.say("Make it three places")
    await model.wait_for("Make it three", 4)
    assert rings() == before + 1
    chat.say("/project blog @draft")
    confirmation = await chat.until(
        lambda: rings() > before + 1 and chat.messages[-1], "a question"
    )
    await chat.press(confirmation, next(iter(confirmation.buttons)))
    await chat.sees("New session")
    chat.say("Publish the post")
    chat.say("Not before Monday", reply_to=await chat.offered("Deny", about="publish.sh"))
    await chat.sees("I will not publish")
    assert "Not before Monday" in model.calls_for("Publish")[-1].tool_results[0]

    later.set()
    chat.say("Where is that?", reply_to=await chat.sees("Three places now"))
    await chat.sees("In the shop")
    assert model.calls_for("Where is that")[-1].tool_results == [str(shop)]
    chat.say("/undo")
    await chat.press(await chat.offered("Restore"), "Restore")
    await chat.offered("Redo")
    assert ", 2)" in cart.read_text()

    for command, words in (("status", "Context"), ("sessions", "ago"), ("rules", "check.sh")):
        seen = len(chat.messages)
        chat.say(f"/{command}")
        assert words in (await chat.until(lambda n=seen: chat.messages[n:], command))[-1].text
    print("\n".join(transcript(platform, chat)))
    assert platform.refused() == []
