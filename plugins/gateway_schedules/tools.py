"""The agent's tools, which reach only the schedules of the chat that it is serving."""

from typing import Any

from pydantic import Field

from gateway.api import Approval, NotFound, Params, Tool, ToolCall, UserError, code_block, escape
from gateway_schedules import wording
from gateway_schedules.scheduler import Request, Scheduler
from gateway_schedules.table import Schedule

_MAX_DRAFTS = 100


class DeleteParams(Params):
    id: str = Field(max_length=100)


class Tools:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        #: What each open approval shows. "18:30" may mean another day by the time it is allowed.
        self._drafts: dict[str, Schedule] = {}

    def listed(self) -> list[Tool[Any]]:
        return [
            Tool(
                "schedule_create",
                "Have a prompt sent to you in this chat later, once or repeatedly. Use it for "
                "reminders, recurring work and periodic checks: unlike timers of your own, it "
                "outlasts this conversation and restarts. It runs in this project. The user is "
                "asked first.",
                Request,
                self.create,
                self.approve,
                repeatable=True,
            ),
            Tool(
                "schedule_list",
                "List this chat's schedules with their ids. Use it before adding or deleting one.",
                Params,
                self.listing,
                repeatable=True,
            ),
            Tool(
                "schedule_delete",
                "Delete one of this chat's schedules, when it is no longer wanted.",
                DeleteParams,
                self.delete,
            ),
        ]

    def approve(self, call: ToolCall, request: Request) -> Approval:
        _refuse_in_a_child(call)
        draft = self._scheduler.draft(
            request, call.session.address, call.session.requester, call.id
        )
        self._drafts = dict([*self._drafts.items()][-_MAX_DRAFTS:]) | {call.id: draft}
        detail = f"{escape(wording.when(draft))}\n{code_block(draft.prompt)}"
        return Approval("Create a schedule", detail, sandboxed=True)

    async def create(self, call: ToolCall, request: Request) -> str:
        session = call.session
        shown = self._drafts.pop(call.id, None)
        draft = shown if request.at else None
        schedule = await self._scheduler.create(
            request, session.address, session.requester, call.id, draft, made_in=session
        )
        return f"Created schedule {schedule.id}. {wording.when(schedule)}."

    async def listing(self, call: ToolCall, _: Params) -> str:
        schedules = await self._within_reach(call)
        described = (f"{s.id}: {wording.when(s)}{wording.where(s)}\n{s.prompt}" for s in schedules)
        return "\n\n".join(described) or "This chat has no schedules."

    async def delete(self, call: ToolCall, params: DeleteParams) -> str:
        _refuse_in_a_child(call)
        if params.id not in (schedule.id for schedule in await self._within_reach(call)):
            raise NotFound(f"There is no schedule {params.id!r}.")
        await self._scheduler.delete(params.id, call.session.address)
        return f"Deleted schedule {params.id}."

    async def _within_reach(self, call: ToolCall) -> list[Schedule]:
        """The chat's, but for a confined agent only its own."""
        session = call.session
        found = await self._scheduler.listing(session.address)
        return [each for each in found if not session.confined or each.agent == session.agent]


def _refuse_in_a_child(call: ToolCall) -> None:
    """A schedule's prompt would run without the child's ceiling."""
    if call.session.child_of is not None:
        raise UserError("You work for another agent, and only that one can change schedules.")
