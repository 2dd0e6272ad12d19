"""Agents that hand work to other agents: the tool `delegate`, /review and /handoff."""

from gateway.api import Extension, Gateway, PluginSettings, hookimpl
from gateway_delegation.settings import DelegationSettings


@hookimpl
def register_settings() -> type[PluginSettings]:
    return DelegationSettings


@hookimpl
def register_extension(gateway: Gateway, settings: DelegationSettings) -> Extension:
    from gateway_delegation.extension import Delegation

    return Delegation(gateway, settings)
