import io
import shutil
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def whisper():
    pytest.importorskip("av", reason="the voice extra is not installed")
    folder = Path(__file__).parents[3] / ".cache" / "whisper-tiny"
    if not folder.is_dir():
        pytest.skip("no speech model: run `python tests/plugins/voice/fetch_model.py`")
    return folder


@pytest.fixture(scope="session")
def speak():
    """Makes a voice note as the chat apps do: mono Opus in Ogg, or AAC in MP4."""
    av = pytest.importorskip("av", reason="the voice extra is not installed")
    if not shutil.which("espeak-ng"):
        pytest.skip("espeak-ng is not installed")

    def speak(words, *, volume=100, container="ogg"):
        command = ["espeak-ng", "-v", "en-us", "-s", "140", "-a", str(volume), "--stdout", words]
        wave, note = subprocess.run(command, capture_output=True, check=True).stdout, io.BytesIO()
        with av.open(io.BytesIO(wave)) as source, av.open(note, "w", format=container) as target:
            codec = "libopus" if container == "ogg" else "aac"
            stream = target.add_stream(codec, rate=48_000, layout="mono")
            for frame in (*source.decode(audio=0), None):
                target.mux(stream.encode(frame))
        return note.getvalue()

    return speak
