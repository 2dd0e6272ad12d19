from tests.chaos.run import run


async def test_under_every_fault_each_message_ends_in_an_answer_or_a_visible_error(gateway):
    tally = await run(gateway, kills=15, chats=4, seed=1)
    assert tally.clean, tally
    assert tally.answered and tally.errors and len(tally.messages) == 4, tally
    assert tally.children["finished"], tally
