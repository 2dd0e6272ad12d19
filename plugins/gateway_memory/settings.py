"""`[plugins.memory]`."""

from typing import Annotated

from pydantic import AfterValidator, Field

from gateway.api import Duration, PluginSettings, Table


def _with_channel(text: str) -> str:
    if not all(text.partition(":")):
        raise ValueError('write the channel\'s name and the id, such as "telegram:12345"')
    return text


ChannelAndId = Annotated[str, AfterValidator(_with_channel)]


class ConsolidationSettings(Table):
    nightly: bool = False
    agents: tuple[str, ...] | None = None  #: Whose notes each night. By default every agent's.
    quiet_for: Duration = 10 * 60
    timeout: Duration = 10 * 60
    max_changes: int = Field(5, ge=1, le=20)
    same_person: tuple[ChannelAndId, ...] = ()  #: Accounts that belong to one person.
    groups: tuple[ChannelAndId, ...] = ()  #: Those whose history every user may learn of.


class MemorySettings(PluginSettings):
    #: Characters in each core note. Both have to fit in one argument of an agent's command line.
    core_budget: int = Field(4000, ge=1, le=12_000)
    consolidation: ConsolidationSettings = Field(default_factory=ConsolidationSettings)
