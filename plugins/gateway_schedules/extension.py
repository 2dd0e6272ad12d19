"""Schedules in a running gateway."""

from functools import partial

from gateway.api import ChatMoved, Command, Extension, Gateway, time_zone
from gateway_schedules import command, table
from gateway_schedules.operations import Operations
from gateway_schedules.scheduler import Scheduler
from gateway_schedules.tools import Tools


class Schedules(Extension):
    observes = (ChatMoved,)

    def __init__(self, gateway: Gateway, timezone: str | None) -> None:
        self._gateway = gateway
        self._scheduler = scheduler = Scheduler(gateway, time_zone(timezone).key)
        self.tools = Tools(scheduler).listed()
        self.operations = Operations(gateway, scheduler).listed()
        self.commands = [
            Command("schedule", "Run a prompt later, or regularly", partial(command.run, scheduler))
        ]

    async def run(self) -> None:
        await self._scheduler.run()

    async def observe(self, event: ChatMoved) -> None:
        await self._gateway.transaction(lambda db: table.move(db, event.old, event.new))
