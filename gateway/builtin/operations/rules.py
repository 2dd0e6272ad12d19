"""Operations on the rules that "Always allow" has saved."""

from dataclasses import asdict

from pydantic import Field

from gateway.base.events import EventBus
from gateway.base.tasks import Tasks
from gateway.contract.extension import Extension, NotFound, Operation, Params, RowId
from gateway.sessions.events import RuleSaved
from gateway.sessions.manager import SessionManager
from gateway.sessions.rule_book import RuleBook


class RuleListing(Params):
    session: str | None = Field(None, description="Only those of this session's agent and project.")


class RuleParams(Params):
    rule: RowId


class RuleOperations(Extension):
    def __init__(
        self, rules: RuleBook, sessions: SessionManager, bus: EventBus, tasks: Tasks
    ) -> None:
        self._rules, self._sessions, self._tasks = rules, sessions, tasks
        bus.listen(RuleSaved, self._wake_askers)
        self.operations = [
            Operation("rules.list", "Saved rules", RuleListing, self.listing, ("GET", "/rules")),
            Operation(
                "rules.remove", "Remove one", RuleParams, self.remove, ("DELETE", "/rules/{rule}")
            ),
        ]

    def _wake_askers(self, _: RuleSaved) -> None:
        """The new rule may cover a request for which another session is waiting."""
        for session in self._sessions.active():
            if session.view.state == "asking":
                self._tasks.spawn(session.refresh(), "applying a saved rule")

    async def listing(self, params: RuleListing) -> object:
        if params.session is None:
            return [asdict(rule) for rule in await self._rules.every()]
        session = await self._sessions.get(params.session)
        return [asdict(rule) for rule in await session.saved_rules()]

    async def remove(self, params: RuleParams) -> object:
        if not (removed := await self._rules.remove(params.rule)):
            raise NotFound("That rule has been removed already.")
        return asdict(removed)
