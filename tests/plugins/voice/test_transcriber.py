"""The extension and its real worker, without a gateway."""

import asyncio
import contextlib
import os
import sys
from types import SimpleNamespace

import psutil
import pytest

from gateway.api import Attachment, UserError
from gateway.testing import eventually
from gateway_voice import transcriber
from gateway_voice.checks import check
from gateway_voice.settings import VoiceSettings

NOTE = Attachment("ref", "voice.ogg", "voice")


@pytest.fixture
def listener(tmp_path):
    env = {"HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    gateway = SimpleNamespace(environment=lambda agent: env)
    return lambda **settings: transcriber.Transcriber(gateway, VoiceSettings(**settings))


@pytest.fixture
def note(tmp_path, speak):
    (file := tmp_path / "voice.ogg").write_bytes(speak("Good morning. How are you today?"))
    return file


def workers():
    found = []
    for child in psutil.Process().children():
        with contextlib.suppress(psutil.Error):
            found += [child] if child.cmdline()[-1].endswith("worker.py") else []
    return found


async def test_a_model_downloaded_earlier_needs_no_network(listener, note, whisper, tmp_path):
    repository, commit = tmp_path / "hub" / "models--Systran--faster-whisper-tiny", "0" * 40
    for folder in ("refs", "snapshots"):
        (repository / folder).mkdir(parents=True)
    (repository / "refs" / "main").write_text(commit)
    (repository / "snapshots" / commit).symlink_to(whisper)
    heard = await listener(model="tiny", language="en").transcribe(NOTE, note)
    assert "good morning" in heard.lower()


async def test_a_note_as_line_and_slack_record_it(listener, speak, whisper, tmp_path):
    (note := tmp_path / "voice.m4a").write_bytes(
        speak("Good morning. How are you today?", container="mp4")
    )
    heard = await listener(model=str(whisper), language="en").transcribe(NOTE, note)
    assert "good morning" in heard.lower()


async def test_silence_has_no_words(listener, note, speak, whisper):
    note.write_bytes(speak("Nobody can hear this.", volume=0))
    assert await listener(model=str(whisper), language="en").transcribe(NOTE, note) == ""


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"max_length": "1s"}, "longer than 1 s"),
        ({"model": "~/nowhere"}, "nowhere has no model.bin"),
        ({"model": "base"}, "base could not be downloaded"),
    ],
)
async def test_a_long_note_or_a_missing_model_is_explained(listener, note, settings, complaint):
    with pytest.raises(UserError, match=complaint):
        await listener(**settings).transcribe(NOTE, note)


async def test_a_playlist_is_not_followed(listener, note):
    playlist = note.with_name("list.ogg")
    playlist.write_text(f"ffconcat version 1.0\nfile {note.name}\n")
    with pytest.raises(UserError, match="not a sound file"):
        await listener().transcribe(NOTE, playlist)


async def test_notes_take_turns_in_a_bounded_queue_and_cancelling_ends_the_worker(listener, note):
    os.mkfifo(endless := note.with_name("endless.ogg"))
    extension = listener()
    waiting = [asyncio.create_task(extension.transcribe(NOTE, endless)) for _ in range(9)]
    refused, waiting = await asyncio.wait(waiting, return_when=asyncio.FIRST_COMPLETED)
    assert "8 voice notes are waiting" in str(refused.pop().exception())
    (first,) = await eventually(workers, "a worker")

    first.kill()
    failed, waiting = await asyncio.wait(waiting, return_when=asyncio.FIRST_COMPLETED)
    assert "failed (exit code -9)" in str(failed.pop().exception())
    assert len(await eventually(workers, "the next worker")) == 1

    for task in waiting:
        task.cancel()
    await asyncio.wait(waiting)
    assert not workers()


async def test_a_worker_that_hangs_is_ended(listener, note, monkeypatch):
    monkeypatch.setattr(transcriber, "TIMEOUT", 0.2)
    os.mkfifo(endless := note.with_name("endless.ogg"))
    with pytest.raises(UserError, match="not transcribed within"):
        await listener().transcribe(NOTE, endless)
    assert not workers()


async def test_without_the_extra_the_chat_and_the_doctor_say_how_to_get_it(
    listener, tmp_path, monkeypatch
):
    monkeypatch.setitem(sys.modules, "faster_whisper", None)
    with pytest.raises(UserError, match=r"pip install 'coding-agent-gateway\[voice\]'"):
        await listener().transcribe(NOTE, tmp_path / "voice.ogg")
    assert "pip install" in check(VoiceSettings()).fix


def test_the_doctor_loads_the_model_and_checks_the_language(whisper):
    assert check(VoiceSettings(model=str(whisper), language="de")).level == "ok"
    for wrong in ({"model": str(whisper), "language": "xx"}, {"model": "enormous"}):
        assert check(VoiceSettings(**wrong)).level == "error"
