import asyncio
import base64
import re
from pathlib import Path

import pytest

from gateway.testing import Say, Tool, eventually
from tests.support.plugins import install_plugin
from tests.support.repositories import commit_all, git
from tests.support.scripts import agent_calls, exchange

PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="
)
only_telegram = pytest.mark.parametrize("platform", ["telegram"], indirect=True)


def images(call):
    blocks = [block for message in call.body["messages"] for block in message["content"]]
    return [block for block in blocks if isinstance(block, dict) and block["type"] == "image"]


def send_album_photo(platform, chat, caption):
    options = {"kind": "photo", "caption": caption, "media_group_id": "1"}
    platform.api.user_sends_file(int(chat.id), "p.png", PIXEL, user_id=int(chat.user), **options)


async def test_photos_and_documents_reach_the_agent(gateway, model, chat):
    model.script("cue-photo", Say("photo-answer"))
    await gateway.start()
    chat.send_file("pixel.png", PIXEL, kind="image", caption="cue-photo")
    assert len(images(await model.wait_for("cue-photo"))) == 1
    await chat.sees("photo-answer")

    model.script("cue-document", Say("document-answer"))
    chat.send_file("../odd name;.txt", b"the contents", caption="cue-document")
    file = Path(re.search(r"Attached file: (.*)\]", (await model.wait_for("cue-document")).text)[1])
    assert file.is_relative_to(gateway.state_dir / "attachments") and ".." not in file.parts
    await chat.sees("document-answer")
    model.script("cue-read", Tool("Read", {"file_path": str(file)}), Say("read-answer"))
    chat.say("cue-read")
    assert "the contents" in (await model.wait_for("cue-read", 2)).tool_results[0]


def fail_reads(gateway, error, times):
    """Make the first reads of a workspace fail. Returns a function that counts all reads."""
    reads = gateway.root / "reads"
    source = f"""
        import pathlib
        from gateway.api import Workspace

        real_read, paths = Workspace.read, []

        async def read(self, path, **options):
            paths.append(path)
            pathlib.Path("{reads}").write_text(str(len(paths)))
            if len(paths) <= {times}:
                raise {error.__name__}("the read failed")
            return await real_read(self, path, **options)

        Workspace.read = read
    """
    install_plugin(gateway, "faulty", source)
    return lambda: int(reads.read_text())


@only_telegram
async def test_a_photo_that_the_host_fails_to_read_is_not_left_out_in_silence(gateway, model, chat):
    fail_reads(gateway, ConnectionError, times=1)
    model.script("cue-photo", Say("photo-answer"))
    await gateway.start()
    await exchange(model, chat)
    chat.send_file("pixel.png", PIXEL, kind="image", caption="cue-photo")
    notice = (await chat.sees("the read failed")).text
    assert re.search(r"did not reach the agent: the picture \S+ could not be read.*again", notice)
    chat.send_file("pixel.png", PIXEL, kind="image", caption="cue-photo")
    await chat.sees("photo-answer")
    assert [len(images(call)) for call in model.calls_for("cue-photo")] == [1]


@only_telegram
async def test_a_held_photo_that_is_gone_is_looked_for_once(gateway, model, chat):
    reads, gate = fail_reads(gateway, FileNotFoundError, times=1000), asyncio.Event()
    model.script("cue-first", Say("first-answer " * 20, chunks=20, gate=gate))
    model.script("cue-photo", Say("photo-answer"))
    await gateway.start()
    chat.say("cue-first")
    await model.wait_for("cue-first")
    chat.send_file("pixel.png", PIXEL, kind="image", caption="/queue cue-photo")
    await gateway.session(queued=1)
    gate.set()
    call = await model.wait_for("cue-photo")
    assert "Attached file" in call.text and not images(call)
    assert reads() == 1


@only_telegram
async def test_an_album_and_a_split_paste_are_one_turn_each(gateway, model, platform, chat):
    model.script("cue-album", Say("album-answer"))
    model.script("cue-paste", Say("paste-answer"))
    await gateway.start()
    for caption in ("cue-album", "", ""):
        send_album_photo(platform, chat, caption)
    await chat.sees("album-answer")
    chat.say("cue-paste " + "filler " * 1500 + "the-end")
    await chat.sees("paste-answer")

    album, paste = agent_calls(model)
    assert len(images(album)) == 3 and "the-end" in paste.text


async def test_a_file_over_the_limit_is_explained_and_its_caption_kept(gateway, model, chat):
    gateway.config["limits"] = {"attachment_mb": 1}
    model.script("cue-caption", Say("caption-answer"))
    await gateway.start()
    chat.send_file("bare.bin", bytes(2 * 2**20))
    await chat.sees("the limit is 1 MiB")
    chat.send_file("captioned.bin", bytes(2 * 2**20), caption="cue-caption")
    await chat.sees("caption-answer")
    assert len(agent_calls(model)) == 1


async def test_the_agent_sends_files_from_its_workspace_but_no_secrets(
    gateway, model, platform, chat
):
    work = gateway.workspace
    (work / "chart.png").write_bytes(PIXEL)
    (work / ".env").write_text("A=1")
    (work / "notes.txt").write_text(f"token: {platform.api.token}")
    (gateway.home / "private.txt").write_text("not in the workspace")
    (work / "link.txt").symlink_to(gateway.home / "private.txt")
    refused = [".env", "notes.txt", "link.txt", "../home/private.txt", "missing.txt"]
    sends = [Tool("mcp__gateway__reply", {"files": [name]}) for name in [*refused, "chart.png"]]
    model.script("cue-send", *sends, Say("all-sent"))
    await gateway.start()
    chat.say("cue-send")
    await chat.sees("all-sent")

    sent = platform.api.messages(int(chat.id), from_bot=True)
    assert [file.data for message in sent for file in message.attachments] == [PIXEL]
    results = [call.tool_results[0] for call in model.calls_for("cue-send")[1:]]
    reasons = ["secrets", "configured secret", "outside", "outside", "no file", "Sent"]
    assert all(reason in result for reason, result in zip(reasons, results, strict=True))


async def test_a_long_answer_is_split_and_a_very_long_one_attached(gateway, model, chat):
    words = [f"word{number:05}" for number in range(3000)]
    model.script("cue-long", Say(" ".join(words[:1000])))
    model.script("cue-huge", Say(" ".join(words)))
    await gateway.start()
    chat.say("cue-long")
    await chat.sees(words[999])
    assert " ".join(m.text for m in chat.messages if not m.silent).split() == words[:1000]

    chat.say("cue-huge")
    ((_, data),) = await chat.until(lambda: [m.file for m in chat.messages if m.file], "a file")
    assert data.decode().split() == words and chat.shown("in the file below")


async def test_diff_and_a_worktree_of_the_chats_own(gateway, model, chat):
    (gateway.workspace / "menu.txt").write_text("tea\n")
    (gateway.workspace / ".env").write_text("PASS=old\n")
    commit_all(gateway.workspace)
    (gateway.workspace / "menu.txt").write_text("juice\n")
    (gateway.workspace / "new.txt").touch()
    (gateway.workspace / ".env").write_text("PASS=new\n")
    (gateway.workspace / ".git/info/attributes").write_text("* filter=planted\n")
    git(gateway.workspace, "config", "filter.planted.clean", f"touch {gateway.home}/ran; cat")
    gateway.agent["projects"] = {"home": str(gateway.home)}
    await gateway.start()
    chat.say("/diff")
    shown = (await chat.sees("+juice")).text
    assert "new.txt" in shown and ".env" in shown and "PASS" not in shown
    assert not (gateway.home / "ran").exists()

    chat.say("/project /etc")
    await chat.sees("Unknown project")
    chat.say("/project worktree")
    await chat.sees("worktrees")
    chat.say("/diff")
    await chat.sees("no uncommitted changes")
    assert "worktrees" in str((await exchange(model, chat)).body)
    chat.say("/project home")
    chat.say("/diff")
    await chat.sees("not a git repository")


@only_telegram
async def test_in_a_group_one_mention_covers_a_whole_album(gateway, model, platform):
    group = platform.group()
    model.script("cue-album", Say("album-answer"))
    await gateway.start()
    for caption in (f"{platform.api.mention} cue-album", "", ""):
        send_album_photo(platform, group, caption)
    assert len(images(await model.wait_for("cue-album"))) == 3


@only_telegram
async def test_stop_does_not_wait_behind_a_download(gateway, platform, chat):
    await gateway.start()
    platform.api.delay_next("getFile", 600, times=99)
    chat.send_file("slow.txt", b"slow")
    await eventually(lambda: any(c.method == "getFile" for c in platform.api.calls), "the fetch")
    chat.say("/stop")
    await chat.sees("stopped while its files")
    await chat.sees("No turn is running")
