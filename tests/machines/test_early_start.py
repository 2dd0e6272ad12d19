from tests.sessions.test_early_agents import started_early
from tests.support.scripts import exchange, told


async def test_an_agent_starts_early_on_another_machine(gateway, model, chat, build):
    await gateway.start()
    await exchange(model, chat)  # Only a machine that is connected gets an early start.
    await told(chat, "/new", "New session")
    pid = await started_early(gateway)
    await exchange(model, chat)
    await gateway.session(pid=pid, current=True, machine="build")
