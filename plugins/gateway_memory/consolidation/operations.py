"""What `gateway memory` asks about consolidation."""

import asyncio
from typing import Any, TypedDict

from pydantic import Field

from gateway.api import Gateway, Operation, Params
from gateway_memory.consolidation import runs, wording
from gateway_memory.consolidation.applying import Applier
from gateway_memory.consolidation.runner import Runner
from gateway_memory.consolidation.runs import Run, State
from gateway_memory.operations import AgentParams, agent_named


class ChangeJson(TypedDict):
    note: str  #: Its path, as in `Retrieved.notes`.
    kind: wording.Kind
    diff: str


class RunJson(TypedDict):
    id: str
    agent: str
    started_at: float
    state: State
    summary: str
    answer: str  #: The agent's own account.
    changes: list[ChangeJson]
    left_alone: dict[str, str]  #: Why, by the note's path.
    chats_left_out: int


class ConsolidateParams(AgentParams):
    dry_run: bool = False


class RunParams(Params):
    id: str = Field(max_length=100)


class ListParams(Params):
    id: str | None = Field(None, max_length=100, description="Only this one.")
    agent: str | None = None
    limit: int = Field(20, ge=1, le=1000)


class Operations:
    def __init__(self, gateway: Gateway, runner: Runner, applier: Applier) -> None:
        self._gateway, self._runner, self._applier = gateway, runner, applier

    def listed(self) -> list[Operation[Any]]:
        return [
            Operation("memory.consolidate", "Begin a consolidation", ConsolidateParams, self.begin),
            Operation("memory.changes", "The latest consolidations", ListParams, self.latest),
            Operation("memory.apply", "Make a consolidation's changes", RunParams, self.apply),
            Operation("memory.undo", "Undo a consolidation's changes", RunParams, self.undo),
        ]

    async def begin(self, params: ConsolidateParams) -> RunJson:
        agent = agent_named(self._gateway, params.agent)
        run = Run(agent=agent, dry_run=params.dry_run, told=params.dry_run)
        await self._runner.begin(run)
        return await _json(run)

    async def latest(self, params: ListParams) -> list[RunJson]:
        agent = params.agent and agent_named(self._gateway, params.agent)
        found = await self._gateway.transaction(
            lambda db: (
                [runs.get(db, params.id)] if params.id else runs.latest(db, agent, params.limit)
            )
        )
        return [await _json(run) for run in found]

    async def apply(self, params: RunParams) -> RunJson:
        run = await self._applier.apply(params.id)
        self._runner.wake()  # The admins have yet to hear of a dry run.
        return await _json(run)

    async def undo(self, params: RunParams) -> RunJson:
        return await _json(await self._applier.undo(params.id))


async def _json(run: Run) -> RunJson:
    diffs = await asyncio.to_thread(lambda: {c: wording.diff(c) for c in run.changes})
    return {
        "id": run.id,
        "agent": run.agent,
        "started_at": run.started_at,
        "state": run.state,
        "summary": wording.summary(run),
        "answer": run.answer,
        "changes": [
            {"note": change.note.path, "kind": wording.kind(change), "diff": diff}
            for change, diff in diffs.items()
        ],
        "left_alone": run.left_alone,
        "chats_left_out": run.chats_left_out,
    }
