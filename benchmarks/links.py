"""What a link adds to a turn: one gateway, with the same agent here and behind each link."""

from contextlib import redirect_stdout
from statistics import median

from benchmarks import echo_agent
from benchmarks.figures import show
from gateway.testing import Installation, ModelAPI, Say
from tests.support.machines import LINKS, Machines

TURNS = {"echo": 300, "claude": 60}


async def add_direct(machines, link):
    """Past the tests' relay, which would add to a turn."""
    machine = await machines.add(link, link, start=False)
    machine.bypass_relay()
    await machine.start()


async def times_of(agent, gateway, chats):
    """They take turns, so that all meet the same noise. Each chat's first is not counted."""
    times = {place: [] for place in chats}
    for number in range(TURNS[agent] + 1):
        for place, chat in chats.items():
            text = f"{agent}-{place}-{number:04}"
            if agent == "claude":
                gateway.model.script(text, Say(f"echo {text}"))
            times[place].append(await echo_agent.timed_turn(chat, text))
    return {place: median(samples[1:]) for place, samples in times.items()}


async def measure():
    async with ModelAPI() as model, Installation(model) as gateway:
        claude = dict(gateway.agent)
        echo_agent.install(gateway)
        (workspace := gateway.root / "on-every-machine").mkdir()
        agents, chats = gateway.config["agents"], {}
        for agent, table in (("echo", agents["main"]), ("claude", claude)):
            for place in ("here", *LINKS):
                elsewhere = {} if place == "here" else {"machine": place}
                agents[f"{agent}-{place}"] = table | {"workspace": str(workspace)} | elsewhere
                chats[agent, place] = gateway.chat(str(len(chats) + 1))
        channel = gateway.config["channels"]["test"]
        channel |= {"agent": "main", "admins": channel["allow_users"]}
        with redirect_stdout(None):  # `Machines` prints each one's log at its end.
            async with Machines(gateway) as machines:
                for link in LINKS:
                    await add_direct(machines, link)
                await gateway.start()
                for (agent, place), chat in chats.items():
                    chat.say(f"/agent {agent}-{place}")
                    await chat.sees("New session")
                medians = {
                    agent: await times_of(
                        agent, gateway, {p: chats[agent, p] for p in ("here", *LINKS)}
                    )
                    for agent in TURNS
                }
                await gateway.stop()
    for agent, by_place in medians.items():
        here = by_place["here"] * 1000
        for link in LINKS:
            there = by_place[link] * 1000
            figure = f"{there - here:.1f} ms, {there / here:.2f}x  ({there:.1f}; here {here:.1f})"
            show(f"{agent}: added by {link} to a median turn", figure)
