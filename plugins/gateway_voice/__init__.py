"""Voice notes, transcribed on this machine by Whisper."""

from collections.abc import Iterable

from gateway.api import Extension, Finding, Gateway, PluginSettings, hookimpl
from gateway_voice.settings import VoiceSettings


@hookimpl
def register_settings() -> type[PluginSettings]:
    return VoiceSettings


@hookimpl
def register_extension(gateway: Gateway, settings: VoiceSettings) -> Extension:
    from gateway_voice.transcriber import Transcriber

    return Transcriber(gateway, settings)


@hookimpl
def register_checks(settings: VoiceSettings) -> Iterable[Finding]:
    from gateway_voice.checks import check

    return [check(settings)]
