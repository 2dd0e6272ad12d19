from tests.chaos.run import run


async def test_no_fault_of_a_link_costs_or_repeats_anything(gateway):
    tally = await run(gateway, kills=3, chats=2, seed=1, links=("nats", "ssh"))
    assert tally.clean and not tally.errors, tally
    assert tally.answered and len(tally.faults) == 4, tally
    assert tally.children["finished"], tally
