"""What tests/scenarios does with a `Chat` on the stand-ins works on the socket channel too."""

import re
from copy import copy
from pathlib import Path

from gateway.testing import Say
from tests.support.scripts import bash


def test_each_person_in_a_group_speaks_as_themselves(gateway):
    first, second = gateway.chat("1", group="team"), gateway.chat("2", group="team")
    assert [(chat.id, chat.user) for chat in (first, second)] == [("team", "1"), ("team", "2")]
    assert gateway.chat("2", group="team") is second


async def test_mentions_toasts_replies_and_files(gateway, model):
    asker, bystander = gateway.chat("2", group="team"), gateway.chat("3", group="team")
    model.script("cue-run", bash("touch made"), Say("it-ran"))
    await gateway.start()
    bystander.say("idle chatter", mention=False)
    question = asker.say("cue-run")
    card = copy(await bystander.offered("Allow", about="touch made"))
    assert "Only the person who asked" in await bystander.press(card, "Allow")
    await asker.press(card, "Allow")
    answer = await asker.sees("it-ran")
    assert answer.reply_to == question and answer in bystander.shown("it-ran")
    await asker.press(card, "Allow", expect="expired")

    model.script("cue-quote", Say("quote-answer"))
    asker.say("cue-quote", mention=False, reply_to=answer)
    call = await model.wait_for("cue-quote")
    assert "> it-ran" in call.text and "idle chatter" not in str(call.body)
    await asker.sees("quote-answer")

    model.script("cue-file", Say("file-answer"))
    asker.send_file("notes.txt", b"the contents", caption="cue-file")
    file = re.search(r"Attached file: (.*)\]", (await model.wait_for("cue-file")).text)[1]
    assert Path(file).read_bytes() == b"the contents"
