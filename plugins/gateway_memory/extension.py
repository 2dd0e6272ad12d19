"""Memory in a running gateway."""

from functools import partial

from gateway.api import ChildReport, Command, Extension, Gateway, UserError
from gateway_memory import command, notes
from gateway_memory.consolidation.applying import Applier
from gateway_memory.consolidation.operations import Operations as ConsolidationOperations
from gateway_memory.consolidation.privacy import Privacy
from gateway_memory.consolidation.proposals import Proposals
from gateway_memory.consolidation.runner import Runner
from gateway_memory.notes import SHARED
from gateway_memory.operations import Operations
from gateway_memory.settings import MemorySettings
from gateway_memory.store import Store
from gateway_memory.tools import Tools

_INSTRUCTIONS = (
    "You have a memory that outlasts this conversation: look in it with the memory_search tool "
    "when earlier work may matter, and save lasting facts with memory_write."
)
_OVER_BUDGET = "\n[The rest is over the budget. Read the note with memory_get, and shorten it.]"


class Memory(Extension):
    observes = (ChildReport,)

    def __init__(self, gateway: Gateway, settings: MemorySettings) -> None:
        self._store = store = Store(gateway.state_dir, settings.core_budget)
        privacy, applier = Privacy(gateway, settings.consolidation), Applier(gateway, store)
        proposals = Proposals(gateway, store, privacy, settings.consolidation.max_changes)
        self._runner = Runner(gateway, store, privacy, applier, settings.consolidation)
        self.protected = [gateway.state_dir / "memory"]
        self.tools = Tools(gateway, store, proposals).listed()
        self.operations = [
            *Operations(gateway, store).listed(),
            *ConsolidationOperations(gateway, self._runner, applier).listed(),
        ]
        run = partial(command.run, store, applier, self._runner)
        self.commands = [Command("memory", "List, search and read the notes", run)]

    async def observe(self, event: ChildReport) -> None:
        if event.parent is None:
            self._runner.wake()

    async def run(self) -> None:
        try:
            await self._store.migrate_marks()
            await self._runner.run()
        finally:
            self._store.close()

    async def instructions(self, agent: str) -> str:
        sections, budget = [_INSTRUCTIONS], self._store.core_budget
        for owner in reversed(notes.owners(agent, "all")):
            try:
                text = await self._store.core(owner)
            except UserError as error:
                sections.append(f"{error}. Tell the user, since that note was meant for you.")
                continue
            if text:
                whose = "The shared" if owner == SHARED else "Your personal"
                rest = _OVER_BUDGET if len(text) > budget else ""
                sections.append(f"{whose} note named core:\n{text[:budget]}{rest}")
        return "\n\n".join(sections)
