"""Budgets in a running gateway. The core counts what is used, so this stores nothing."""

from datetime import date, datetime, time

from gateway.api import (
    Command,
    CommandCall,
    Extension,
    Gateway,
    NotFound,
    Reply,
    Sender,
    SessionView,
    Spending,
    UserError,
    escape,
    hookimpl,
    time_zone,
)
from gateway_budgets.checks import API_CHANNEL, unknown_agents
from gateway_budgets.settings import Budget, BudgetSettings
from gateway_budgets.standing import Standing

_WARN_FROM = 0.8
_ADMIN_KEY = f"{API_CHANNEL}:key:(admin)"
_UNLIMITED = Budget()


class Budgets(Extension):
    observes = (Spending,)

    def __init__(self, gateway: Gateway, settings: BudgetSettings) -> None:
        self._gateway, self._settings = gateway, settings
        self._zone = time_zone(settings.timezone)
        self._resets = f"Budgets reset at midnight ({self._zone.key})."
        self._names: dict[str, str] = {}  #: Of people. `Spending` has only their ids.
        description = "How much of today's budgets is used"
        self.commands = [Command("budget", description, self._budget, read_only=True)]

    async def run(self) -> None:
        """Fail, so that `gateway status` shows a budget that is for nobody."""
        if problem := next(unknown_agents(self._settings, self._gateway.agents), None):
            raise UserError(problem)

    @hookimpl
    async def before_prompt(self, session: SessionView, sender: Sender | None) -> None:
        if spent := [each for each in await self._for(session, sender) if each.share >= 1]:
            raise UserError(" ".join(["Not run.", *map(str, spent), self._resets]))

    async def observe(self, event: Spending) -> None:
        if event.channel == API_CHANNEL:  # Nobody reads its chats.
            return
        day = self._today()
        for standing in await self._standings(day, event.agent, event.channel, event.person):
            if standing.share >= _WARN_FROM:
                await self._warn(event.session, day, standing)

    async def _warn(self, session: str, day: date, standing: Standing) -> None:
        """Once a day in each chat, and again if the budget is changed."""
        try:
            to = (await self._gateway.session_manager.get(session)).view.address
        except NotFound:
            return
        spent = standing.share >= 1
        text = f"⛔ {standing} It allows no new work." if spent else f"⚠️ {standing}"
        key = f"{day}:{to.channel}:{to.chat}:{standing.holder}:{standing.budget}:{spent}"
        await self._gateway.post(to, Reply(escape(f"{text} {self._resets}")), key=key)

    async def _budget(self, call: CommandCall) -> str:
        if not (standings := await self._for(call.session, call.sender)):
            return "Neither you nor this agent has a budget."
        return "\n".join([*map(str, standings), self._resets])

    def _today(self) -> date:
        return datetime.now(self._zone).date()

    async def _for(self, session: SessionView, sender: Sender | None) -> list[Standing]:
        channel, person = session.address.channel, sender.id if sender else None
        if sender:
            self._names[f"{channel}:{person}"] = sender.name
        return await self._standings(self._today(), session.agent, channel, person)

    async def _standings(
        self, day: date, agent: str, channel: str, person: str | None
    ) -> list[Standing]:
        """Of the budgets that such a turn counts towards."""
        midnight = datetime.combine(day, time.min, self._zone).timestamp()
        today, found = await self._gateway.session_manager.spending(midnight), []
        if (budget := self._settings.agents.get(agent, _UNLIMITED)) != _UNLIMITED:
            its = [each for each in today if each.agent == agent]
            found.append(Standing(f"agent:{agent}", f"the agent {agent}", budget, its))
        if person and (budget := self._budget_of(who := f"{channel}:{person}")) != _UNLIMITED:
            theirs = [each for each in today if (each.channel, each.person) == (channel, person)]
            found.append(Standing(f"person:{who}", self._names.get(who, who), budget, theirs))
        return found

    def _budget_of(self, person: str) -> Budget:
        usual = None if person == _ADMIN_KEY else self._settings.each_person
        return self._settings.people.get(person, usual or _UNLIMITED)
