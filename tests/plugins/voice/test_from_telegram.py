"""Real speech, from the Telegram stand-in through Whisper to the real Claude Code."""

import contextlib
import os

import psutil
import pytest

from gateway.testing import Say, eventually
from tests.support.platforms import Telegram
from tests.support.telegram_api import TelegramAPI


@pytest.fixture
async def telegram(gateway):
    async with TelegramAPI() as api:
        channel = {"token": api.token, "api_url": api.url, "allow_users": [api.dm()]}
        gateway.config["channels"] = {"telegram": channel}
        gateway.env["HF_HUB_OFFLINE"] = "1"
        yield api


def workers(gateway):
    found = []
    for process in gateway.processes():
        with contextlib.suppress(psutil.Error):
            found += [process] if any(a.endswith("worker.py") for a in process.cmdline()) else []
    return found


async def test_a_voice_note_is_shown_and_answered_even_after_a_kill_and_a_stop(
    gateway, model, telegram, whisper, speak
):
    # A model whose config is a pipe never finishes loading, so the worker cannot end by itself.
    stuck = gateway.root / "stuck"
    stuck.mkdir()
    for name in ("model.bin", "tokenizer.json", "vocabulary.json"):
        (stuck / name).symlink_to(whisper / name)
    os.mkfifo(stuck / "config.json")
    gateway.config["plugins"]["voice"] = {"model": str(stuck)}
    model.script("[Voice note, transcribed]", Say("All tests pass."))
    await gateway.start()
    note = speak("Please run the tests and tell me what happened.")
    chat = Telegram(telegram).dm()
    chat.send_file("voice.ogg", note, kind="voice")

    await eventually(lambda: workers(gateway), "a worker")
    await gateway.kill()
    await eventually(lambda: not workers(gateway), "the worker to follow the gateway")

    await gateway.start()
    await eventually(lambda: workers(gateway), "the note to be taken up again")
    await gateway.stop()
    assert not gateway.processes()

    gateway.config["plugins"]["voice"] = {"model": str(whisper)}
    await gateway.start()
    await chat.sees("All tests pass.", timeout=120)
    shown = await chat.sees("🎙", silent=True)
    assert "tell me what happened" in shown.text.lower()
    assert "tell me what happened" in model.calls_for("[Voice note, transcribed]")[0].text.lower()
    assert not workers(gateway)
