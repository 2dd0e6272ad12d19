from tests.chaos import Chaos


async def test_a_short_run_of_chaos_loses_and_repeats_nothing(gateway, telegram):
    tally = await Chaos(gateway, telegram, chats=4, seed=1).run(kills=15)
    assert tally.clean and tally.messages >= 4, tally
