"""`[plugins.voice]`."""

from pydantic import Field

from gateway.api import Duration, PluginSettings


class VoiceSettings(PluginSettings):
    #: A size of Whisper, a repository on the Hugging Face Hub, or the full path of a folder.
    model: str = Field("base", min_length=1)
    #: Without this, each note's language is detected.
    language: str | None = Field(None, pattern=r"^[a-z]{2,3}$")
    max_length: Duration = 300.0
