"""What the gateway does with a confined session's files happens in its sandbox."""

import base64
import shutil

from gateway.testing import Say, Tool, eventually
from tests.agents import PIXEL
from tests.support.confinement import confine, use
from tests.support.repositories import commit, repository
from tests.support.scripts import bash, exchange, told, transcript

SECRET = "words-from-elsewhere"


async def test_commands_work_and_follow_nothing_out(gateway, chat, model):
    work, other = repository(gateway.workspace), repository(gateway.root / "other")
    commit(other, "private.txt", f"{SECRET}\n")
    confine(gateway)
    await gateway.start()

    await use(model, chat, bash("echo edited > app.py"))
    receipt = await chat.offered("Undo")
    await told(chat, "/diff", "+edited")
    await told(chat, "/diff turn", "+edited")
    await chat.press(receipt, "Undo")
    await chat.press(await chat.offered("Restore"), "Restore")
    await eventually(lambda: (work / "app.py").read_text() == "text\n", "the file to be restored")

    await told(chat, f"/sh cat {other}/private.txt", "No such file")
    chat.say("/sh touch began; sleep 600")
    await eventually((work / "began").exists, "the command to begin")
    await chat.press(await chat.offered("Stop", about="sleep 600"), "Stop")
    await chat.sees("topped")

    chat.say("/file app.py")
    await chat.until(lambda: ("app.py", b"text\n") in [m.file for m in chat.messages], "the file")
    (work / "link").symlink_to(other / "private.txt")
    await told(chat, "/file link", "There is no file link")
    assert "no file" in await use(model, chat, Tool("mcp__gateway__reply", {"files": ["link"]}))

    model.script("cue-picture", Say("seen-picture"))
    chat.send_file("dot.png", base64.b64decode(PIXEL), caption="cue-picture", kind="image")
    await chat.sees("seen-picture")
    assert '"type": "image"' in transcript(model.calls_for("cue-picture")[0])

    parent = await gateway.session(state="idle")
    await told(chat, "/fork", "You are now in")
    assert "cue-picture" in transcript(await exchange(model, chat))
    await told(chat, f"/delete {parent['id']} yes", "Deleted")
    await told(chat, "/resume", "Begun at the terminal")  # Its transcript is in the agent's home.

    await gateway.stop()
    shutil.rmtree(work / ".git")
    (work / ".git").write_text(f"gitdir: {other}/.git\n")
    await gateway.start()
    await told(chat, "/diff", "repository")
    await use(model, chat, bash("echo again > app.py"))
    assert not list(other.glob(".git/gateway-*"))
    assert not [m for m in chat.messages if SECRET in f"{m.text}{m.file}"]
