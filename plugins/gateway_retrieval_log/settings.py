"""`[plugins.retrieval_log]`: two switches for each corpus, globally and for each agent."""

from typing import Literal

from pydantic import Field

from gateway.api import Duration, PluginSettings, Table

Corpus = Literal["personal", "shared"]
Switch = Literal["cleanup", "record"]


class Switches(Table):
    cleanup: bool | None = None
    record: bool | None = None


class CorpusSwitches(Table):
    personal: Switches = Field(default_factory=Switches)
    shared: Switches = Field(default_factory=Switches)


class RetrievalSettings(PluginSettings, CorpusSwitches):
    stale_after: Duration = 90 * 86400.0
    agents: dict[str, CorpusSwitches] = Field(default_factory=dict)

    def is_on(self, agent: str, corpus: Corpus, switch: Switch) -> bool:
        """The agent's setting, else the global one, else on for personal and off for shared."""
        for switches in filter(None, (self.agents.get(agent), self)):
            if (value := getattr(getattr(switches, corpus), switch)) is not None:
                return bool(value)
        return corpus == "personal"

    def logs(self, agent: str) -> bool:
        """Whether one and the same corpus has both switches on."""
        corpora: tuple[Corpus, ...] = ("personal", "shared")
        return any(
            self.is_on(agent, corpus, "cleanup") and self.is_on(agent, corpus, "record")
            for corpus in corpora
        )
