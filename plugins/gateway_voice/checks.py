"""What `gateway doctor` says about voice notes. It downloads nothing."""

from gateway.api import Finding
from gateway_voice.settings import VoiceSettings
from gateway_voice.transcriber import INSTALL_HINT, installed
from gateway_voice.worker import TranscriptionError, locate_model

_FIX = "Correct [plugins.voice] in the config file."


def check(settings: VoiceSettings) -> Finding:
    if not installed():
        return Finding(
            "warning", "Voice notes need the voice extra.", f"To add it, {INSTALL_HINT}."
        )
    try:
        from faster_whisper import WhisperModel

        if not (folder := locate_model(settings.model, download=False)):
            return Finding(
                "ok", f"The speech model {settings.model} is downloaded with the first voice note."
            )
        whisper = WhisperModel(str(folder), device="cpu", compute_type="int8")
    except ImportError as error:
        return Finding(
            "error", f"faster-whisper is broken: {error}", f"To repair it, {INSTALL_HINT}."
        )
    except (TranscriptionError, RuntimeError) as error:
        return Finding("error", f"Voice notes will fail: {error}", _FIX)
    if settings.language and settings.language not in whisper.supported_languages:
        return Finding("error", f"The speech model has no language {settings.language!r}.", _FIX)
    return Finding("ok", f"Voice notes are transcribed by the speech model {settings.model}.")
