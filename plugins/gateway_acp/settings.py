"""The agent's table of the config file."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from gateway.api import AgentSettings, Launch, PermissionRules


class AcpSettings(AgentSettings):
    #: Needed only without a `command`, or with one whose program has another name.
    preset: Literal["opencode", "gemini"] | None = None
    #: The method for `authenticate`. Without one, only a method that names a saved login is used.
    auth_method: str | None = None
    #: The whole command line for /login. It must print a link, and show no menu.
    login_command: Annotated[tuple[str, ...], Field(min_length=1)] | None = None

    @model_validator(mode="after")
    def _names_a_program(self) -> Self:
        if not (self.preset or self.command):
            raise ValueError('an acp agent needs a command, or preset = "opencode" or "gemini"')
        return self


def ignored_rules(launch: Launch) -> list[str]:
    """The entries of `allowed_tools` that are about calls which the protocol cannot tell apart."""
    return PermissionRules.for_launch(launch).without_effect("edit", "read", "fetch")
