"""The hooks that a plugin may implement. Each only registers objects, and does no I/O."""

from collections.abc import Iterable

import pluggy

from gateway.contract.backend import Backend
from gateway.contract.channel import ChannelType

hookspec = pluggy.HookspecMarker("gateway")
hookimpl = pluggy.HookimplMarker("gateway")


@hookspec
def register_channels() -> Iterable[ChannelType]:
    """Called at start-up. A name that another plugin has taken is an error."""
    return ()


@hookspec
def register_backends() -> Iterable[Backend]:
    """Called at start-up. A name that another plugin has taken is an error."""
    return ()
