async def test_agents_says_how_to_sign_in_with_the_program_that_it_found(gateway):
    gateway.save()
    assert (await gateway.cli("agents", "--json")).json()[0]["ready"]
    del gateway.env["ANTHROPIC_API_KEY"]
    result = await gateway.cli("agents")
    assert result.code == 4 and f"{gateway.agent['command'][0]} auth login" in result.stdout
