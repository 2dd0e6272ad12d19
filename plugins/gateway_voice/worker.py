"""The process that transcribes one voice note. It runs as a script, without the gateway's code.

It reads a job as one line of JSON, prints `{"text"}` or `{"error"}`, and exits. The gateway holds
its stdin open, so the end of its input means that nobody is waiting any more.
"""

import itertools
import json
import os
import sys
import threading
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_SAMPLE_RATE = 16_000
#: Sound files only: a playlist would have the decoder open whatever it names.
_CONTAINERS = "ogg,mp3,wav,flac,aac,mov,matroska"


class TranscriptionError(Exception):
    """Why there is no transcript, as the end of a sentence for the chat."""


def decode(file: Path, max_length: float) -> "NDArray[np.float32]":
    """The samples. Decoding stops at the limit, whatever length the file claims to have."""
    import av
    import numpy as np

    resampler = av.AudioResampler(format="flt", layout="mono", rate=_SAMPLE_RATE)
    chunks, samples = [np.zeros(0, np.float32)], 0
    try:
        with av.open(str(file), container_options={"format_whitelist": _CONTAINERS}) as container:
            for frame in itertools.chain(container.decode(audio=0), [None]):
                for resampled in resampler.resample(frame):
                    chunks.append(resampled.to_ndarray()[0].astype(np.float32))
                    samples += resampled.samples
                if samples > max_length * _SAMPLE_RATE:
                    raise TranscriptionError(
                        f"it is longer than {max_length:g} s. Send it in shorter parts."
                    )
    except (av.FFmpegError, IndexError, ValueError):
        raise TranscriptionError("it is damaged, or not a sound file.") from None
    return np.concatenate(chunks)


def locate_model(model: str, *, download: bool) -> Path | None:
    """The model's folder. The hub is asked only for a model that is not here yet."""
    if model.startswith(("/", "~")):
        folder = Path(model).expanduser()
        for needed in ("model.bin", "tokenizer.json"):
            if not (folder / needed).is_file():
                raise TranscriptionError(f"the speech model's folder {folder} has no {needed}.")
        return folder

    from faster_whisper import download_model

    try:
        folder = Path(download_model(model, local_files_only=True))
        if (folder / "model.bin").is_file():  # A download may have been cut short.
            return folder
    except OSError:
        pass
    except ValueError as error:
        raise TranscriptionError(f"the speech model is unknown. {error}") from None
    try:
        return Path(download_model(model)) if download else None
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise TranscriptionError(
            f"the speech model {model} could not be downloaded ({cause})."
        ) from None


def transcribe(file: str, model: str, language: str | None, max_length: float) -> str:
    audio = decode(Path(file), max_length)

    from faster_whisper import WhisperModel

    whisper = WhisperModel(
        str(locate_model(model, download=True)), device="cpu", compute_type="int8"
    )
    if language and language not in whisper.supported_languages:
        raise TranscriptionError(f"the speech model does not know the language {language!r}.")
    # Without the last two options, Whisper invents words for silence, and repeats its own mistakes.
    segments, _ = whisper.transcribe(
        audio, language=language, vad_filter=True, condition_on_previous_text=False
    )
    return " ".join(segment.text.strip() for segment in segments)


def _exit_with_the_gateway() -> None:
    while os.read(0, 1024):
        pass
    os._exit(1)


def main() -> None:
    job = json.loads(sys.stdin.readline())
    threading.Thread(target=_exit_with_the_gateway, daemon=True).start()
    try:
        result = {"text": transcribe(**job)}
    except TranscriptionError as error:
        result = {"error": str(error)}
    print(json.dumps(result))


if __name__ == "__main__":
    main()
