"""Budgets that can never be reached."""

from collections.abc import Collection, Iterator, Mapping

from gateway.api import Capability, Finding, unknown_name
from gateway_budgets.settings import Budget, BudgetSettings

#: The channel of chats that come in over HTTP.
API_CHANNEL = "api"


def findings(
    settings: BudgetSettings, agents: Mapping[str, frozenset[Capability]], channels: Collection[str]
) -> Iterator[Finding]:
    for problem in (*unknown_agents(settings, agents), *_unknown_channels(settings, channels)):
        yield Finding("error", problem, "Correct that under [plugins.budgets].")
    people = {f'people."{name}"': budget for name, budget in settings.people.items()}
    people["each_person"] = settings.each_person or Budget()
    for agent, capabilities in agents.items():
        budgets = {f"agents.{agent}": settings.agents.get(agent, Budget()), **people}
        yield from _uncounted(agent, capabilities, budgets)


def unknown_agents(settings: BudgetSettings, agents: Collection[str]) -> Iterator[str]:
    for name in settings.agents:
        if name not in agents:
            yield f"agents.{name}: {unknown_name('agent', name, agents)}"


def _unknown_channels(settings: BudgetSettings, channels: Collection[str]) -> Iterator[str]:
    for person in settings.people:
        if (channel := person.partition(":")[0]) not in (*channels, API_CHANNEL):
            yield f'people."{person}": {unknown_name("channel", channel, channels)}'


def _uncounted(
    agent: str, capabilities: frozenset[Capability], budgets: Mapping[str, Budget]
) -> Iterator[Finding]:
    if Capability.USAGE not in capabilities:
        missing, fix = "usage", ""
        keys = [key for key, budget in budgets.items() if budget.usd or budget.tokens]
    else:
        missing, fix = "cost", "Set `tokens` there too."
        keys = [key for key, budget in budgets.items() if budget.usd and not budget.tokens]
    if keys and not capabilities >= {Capability.USAGE, Capability.COST}:
        text = f"The agent {agent} reports no {missing}, so it escapes {', '.join(keys)}."
        yield Finding("warning", text, fix)
