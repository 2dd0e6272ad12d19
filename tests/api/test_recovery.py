"""A plugin counts as failing only until it works again."""

from gateway.testing import eventually

FAULTY = """
    import asyncio
    from pathlib import Path

    def check():
        if Path("broken").exists():
            raise OSError("a passing fault")

    class Faulty(Extension):
        observes = (Delivered,)

        async def {method}(self, *event):
            check()
            if not event:
                await asyncio.Event().wait()

    @hookimpl
    def register_extension():
        return Faulty()
"""


async def failing(gateway):
    return "faulty" in (await gateway.call("status"))["plugin_errors"]


async def recovers(gateway, provoke):
    async def recovered():
        return not await failing(gateway)

    (gateway.home / "broken").touch()
    await gateway.start()
    provoke()
    await eventually(lambda: failing(gateway), "the fault to show")
    (gateway.home / "broken").unlink()
    provoke()
    await eventually(recovered, "the fault to go")


async def test_an_observer_recovers_with_its_next_event(gateway, chat, install):
    install("faulty", FAULTY.format(method="observe"))
    await recovers(gateway, lambda: chat.say("/help"))


async def test_background_work_recovers_once_it_keeps_running(gateway, install):
    install("faulty", FAULTY.format(method="run"))
    await recovers(gateway, lambda: None)
