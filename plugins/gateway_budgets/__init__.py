"""Daily budgets for agents and people."""

from collections.abc import Collection, Iterable, Mapping

from gateway.api import Capability, Extension, Finding, Gateway, PluginSettings, hookimpl
from gateway_budgets.settings import BudgetSettings


@hookimpl
def register_settings() -> type[PluginSettings]:
    return BudgetSettings


@hookimpl
def register_extension(gateway: Gateway, settings: BudgetSettings) -> Extension | None:
    if not (settings.agents or settings.people or settings.each_person):
        return None
    from gateway_budgets.extension import Budgets

    return Budgets(gateway, settings)


@hookimpl
def register_checks(
    settings: BudgetSettings, agents: Mapping[str, frozenset[Capability]], channels: Collection[str]
) -> Iterable[Finding]:
    from gateway_budgets.checks import findings

    return findings(settings, agents, channels)
