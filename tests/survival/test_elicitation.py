import json

from gateway.testing import Say, Tool
from tests.agents.extras import ASKING_SERVER, FORM


async def test_a_half_answered_form_outlives_the_gateway(gateway, model, chat):
    (gateway.home / ".claude.json").write_text(json.dumps({"mcpServers": {"port": ASKING_SERVER}}))
    gateway.agent["allowed_tools"] = ["mcp__port"]
    model.script("cue-moor", Tool("mcp__port__ask", FORM), Say("the-answer"))
    await gateway.start()
    chat.say("cue-moor")
    await chat.offered("Skip", about="Which berth?")
    chat.say("four")
    await chat.offered("Skip", about="does not fit")
    chat.say("4")
    card = await chat.offered("Yes")

    await gateway.kill()
    await gateway.start()
    await chat.press(card, "Yes")

    await chat.sees("the-answer")
    assert "accept 4 True" in model.calls_for("cue-moor")[-1].tool_results[0]
