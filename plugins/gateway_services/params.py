"""The arguments of the operations, and of the tool that stands for them all."""

from typing import Literal

from pydantic import Field, field_validator

from gateway.api import Params

#: As the `machine` of a request, where None is any.
OWN_MACHINE = "."


class Readiness(Params):
    log: str | None = Field(None, description="A regular expression that the output must match.")
    port: int | None = Field(None, description="A TCP port that must take connections.")
    host: str | None = Field(None, description="The port's host, if not loopback.")


class Spec(Params):
    program: str = Field("", description='The program. For shell syntax use "sh" with "-c".')
    args: tuple[str, ...] = ()
    env: dict[str, str] = Field(default_factory=dict, description="Extra variables.")
    cwd: str | None = Field(None, description="By default the workspace.")
    pty: bool = Field(True, description="Run it in a terminal, rather than on pipes.")
    ready: Readiness | None = Field(None, description="What `start` waits for. All must pass.")
    restart: Literal["no", "on-failure", "always"] = "no"
    persist: bool = Field(False, description="Keep it running while no gateway is.")
    detached: bool = Field(False, description="Outlive even `gateway stop`. It takes no input.")


class WithTimeout(Params):
    timeout: float = Field(30, allow_inf_nan=False, description="Seconds to wait, up to 3600.")

    @field_validator("timeout")
    @classmethod
    def _clamp(cls, seconds: float) -> float:
        return min(max(seconds, 0.05), 3600)


class WithCursor(WithTimeout):
    cursor: int | None = Field(
        None, ge=0, description="Only output after this cursor, as `logs` or `send` returned it."
    )


class LogOptions(WithCursor):
    lines: int = Field(100, ge=1, le=1000)
    head: bool = Field(False, description="The first lines, rather than the last.")
    grep: str | None = Field(None, description="Only lines that match this regular expression.")
    follow: bool = Field(False, description="Wait for new output first.")
    screen: bool = Field(False, description="Give what its terminal shows.")


class WaitOptions(WithCursor):
    until: Literal["exit", "ready"] = Field("exit", description="What `wait` waits for.")
    pattern: str | None = Field(None, description="Wait for output that matches this instead.")


class Input(Params):
    text: str | None = Field(None, max_length=200_000, description="Text to type.")
    enter: bool = Field(True, description="Press Enter after the text.")
    keys: tuple[str, ...] = Field(
        (),
        max_length=100,
        description="Keys to press: enter, tab, escape, up, down, left, right, ctrl-c, ctrl-d...",
    )
    signal: str | None = Field(None, description="INT, TERM, HUP, QUIT or KILL.")


class WorkspaceParams(Params):
    workspace: str | None = Field(None, min_length=1, description="By default, any.")
    machine: str | None = Field(
        None, min_length=1, description="By default, any. The gateway's own is `.`."
    )


class ServiceParams(WorkspaceParams):
    name: str = Field(min_length=1)


class Start(Spec, WithTimeout, ServiceParams):
    pass


class Restart(WithTimeout, ServiceParams):
    pass


class Logs(LogOptions, ServiceParams):
    raw: bool = Field(False, description="Also give what its terminal got, escape codes and all.")


class Wait(WaitOptions, ServiceParams):
    pass


class Send(Input, ServiceParams):
    pass


class ToolOp(Params):
    op: Literal["start", "list", "describe", "logs", "wait", "send", "stop", "restart"]
    name: str = Field("", description="The service. Every op but `list` needs it.")


class ToolParams(Input, WaitOptions, LogOptions, Spec, ToolOp):
    pass
