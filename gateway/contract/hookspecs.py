"""The hooks that a plugin may implement. An implementation names just the arguments it needs.

The `register_*` hooks are called for one plugin at a time, and only return objects. One that raises
shows in `gateway status`, and spares the other plugins.

The others are called across all enabled plugins, in the order of their names unless `tryfirst` or
`trylast` says otherwise. They may be async, and may be methods of an `Extension`. A wrapper
(`wrapper=True`) is a plain generator, and gets the results of the others after they are awaited.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from pathlib import Path

    import click

    from gateway.contract.backend import Backend, Capability, Launch, Spawn
    from gateway.contract.channel import ChannelType
    from gateway.contract.checks import Finding
    from gateway.contract.extension import Extension
    from gateway.contract.gateway import Gateway
    from gateway.contract.messages import Attachment, Sender
    from gateway.contract.sandbox import SandboxRuntime
    from gateway.contract.settings import PluginSettings
    from gateway.contract.views import SessionView

hookspec = pluggy.HookspecMarker("gateway")
#: Marks a function, or a method of an `Extension`, as an implementation of the hook of its name.
hookimpl = pluggy.HookimplMarker("gateway")


@hookspec
def register_channels() -> Iterable[ChannelType] | None:
    """Called when the plugin loads. A name that another plugin has taken is an error."""


@hookspec
def register_backends() -> Iterable[Backend] | None:
    """Called when the plugin loads. A name that another plugin has taken is an error."""


@hookspec
def register_sandbox_runtime() -> SandboxRuntime | None:
    """Called when the plugin loads. Confined agents need exactly one enabled plugin to have one."""


@hookspec
def register_settings() -> type[PluginSettings] | None:
    """The model for `[plugins.NAME]`, where NAME is the plugin's entry point."""


@hookspec
def register_migrations() -> Sequence[str] | None:
    """SQL scripts for the plugin's own tables. Each runs once, so only ever append to them."""


@hookspec
def register_extension(gateway: Gateway, settings: PluginSettings) -> Extension | None:
    """Called when the gateway starts, and again when the plugin's settings change."""


@hookspec
def register_cli() -> Iterable[click.Command] | None:
    """Subcommands of `gateway`."""


@hookspec
def register_checks(
    settings: PluginSettings, agents: Mapping[str, frozenset[Capability]], channels: Collection[str]
) -> Iterable[Finding] | None:
    """Called by `gateway doctor`, outside the gateway. It may do I/O.

    `agents` and `channels` are the configured ones, by name.
    """


@hookspec
def instructions(agent: str) -> str | None:
    """Text for the system prompt of an agent that is starting. A change restarts nothing.

    All results are used, in order. An implementation that fails, or takes 10 s, is left out.
    """


@hookspec
def before_prompt(session: SessionView, sender: Sender | None) -> None:
    """Raise `UserError` to refuse a prompt, by whichever way it comes. `sender` is whom it is for.

    If an implementation fails, or takes 10 s, the prompt is refused too. Its sender is told why.
    Before a child is made, this is also called with its parent's view under the child's `agent`.
    """


@hookspec
def before_spawn(session: SessionView, launch: Launch, spawn: Spawn) -> None:
    """Change `spawn`, the command line and environment of an agent that is about to start.

    If an implementation fails, or takes 60 s, no agent starts and the chat is told why. Raise
    `LaunchError` to refuse on purpose.
    """


@hookspec(firstresult=True)
def transcribe(attachment: Attachment, file: Path) -> str | None:
    """The words in a voice note. The first result that is not None is used.

    If an implementation fails, or takes 300 s, the chat is told. Raise `UserError` to refuse.
    """
