"""`[plugins.budgets]`."""

from typing import Annotated

from pydantic import AfterValidator, Field

from gateway.api import PluginSettings, Table, TimeZoneName


class Budget(Table):
    """The most for one day. With neither figure there is no limit."""

    usd: Annotated[float, Field(gt=0, allow_inf_nan=False, strict=True)] | None = None
    tokens: Annotated[int, Field(gt=0, strict=True)] | None = None


def _person(name: str) -> str:
    channel, _, person = name.partition(":")
    if not (channel and person):
        raise ValueError('a person is a channel and an id, such as "telegram:1001"')
    return name


class BudgetSettings(PluginSettings):
    agents: dict[str, Budget] = Field(default_factory=dict)
    each_person: Budget | None = None
    people: dict[Annotated[str, AfterValidator(_person)], Budget] = Field(default_factory=dict)
    timezone: TimeZoneName | None = None
