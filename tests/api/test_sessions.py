"""An outside plugin can do with sessions and commands what the built-in commands do."""

import asyncio

from gateway.testing import Say

PLUGIN = """
    class Driver(Extension):
        def __init__(self, gateway):
            self.gateway, self.sessions = gateway, gateway.session_manager
            self.commands = [
                Command(name, "", getattr(self, name), urgent=name == "halt")
                for name in ("delegate", "halt", "recap", "shout", "offer", "reword", "rest")
            ]

        async def delegate(self, call):
            at = Address("test", "2")
            origin = SessionOrigin(key=call.id, cause="delegated")
            self.child = await self.sessions.start(at, origin, agent=call.text)
            assert await self.sessions.start(at, origin, agent=call.text) is self.child
            await self.gateway.prompt(at, "cue-task", key=call.id, session=self.child.id)

        async def halt(self, call):
            return f"halted: {await self.child.stop()}"

        async def rest(self, call):
            await self.child.close()
            return f"now {self.child.view.state}"

        async def recap(self, call):
            return " | ".join(f"{e.role}: {e.text}" for e in await self.child.history(10))

        async def shout(self, call):
            return ToAgent(call.text.upper())

        async def offer(self, call):
            return Reply("Choose", ((Button("Loudly", "/shout cue-pressed"),),))

        async def reword(self, call):
            at = call.session.address
            await self.gateway.post(at, Reply("first words"), key="words")
            await self.gateway.post(at, Reply(call.text), key=call.id, edits="words")

    @hookimpl
    def register_extension(gateway):
        return Driver(gateway)
"""


async def test_a_plugin_starts_stops_and_reads_a_session(gateway, model, chat, install):
    install("driver", PLUGIN)
    other = gateway.chat("2")
    gateway.config["agents"]["helper"] = gateway.agent
    gateway.config["channels"]["test"]["agent"] = "main"
    model.script("cue-task", Say("never", gate=asyncio.Event()))
    await gateway.start()
    chat.say("/delegate helpr")
    await chat.sees('did you mean "helper"')

    chat.say("/delegate helper")
    await model.wait_for("cue-task")
    await gateway.session(chat="2", agent="helper", state="working")
    chat.say("/rest")
    await chat.sees("still at work")
    chat.say("/halt")
    await chat.sees("halted: True")
    await other.sees("Stopped")
    chat.say("/recap")
    await chat.sees("user: cue-task")
    chat.say("/rest")
    await chat.sees("now stopped")


async def test_a_command_or_its_button_passes_a_message_on(gateway, model, chat, install):
    install("driver", PLUGIN)
    model.script("CUE-TYPED", Say("typed-answer"))
    model.script("CUE-PRESSED", Say("pressed-answer"))
    await gateway.start()
    chat.say("/shout cue-typed")
    await chat.sees("typed-answer")
    chat.say("/offer")
    await chat.press(await chat.offered("Loudly"), "Loudly")
    await chat.sees("pressed-answer")

    chat.say("/reword")
    await chat.sees("An edit needs text")
    chat.say("/reword second words")
    await chat.sees("second words")
    assert not chat.shown("first words")


async def test_only_an_urgent_command_passes_the_limit_on_messages(gateway, chat):
    gateway.config["limits"] = {"messages_per_minute": 1}
    await gateway.start()
    chat.say("/help")
    chat.say("/status")
    await chat.sees("more than 1 messages in a minute")
    chat.say("/Stop")
    await chat.sees("No turn is running")
    assert not any("State:" in message.text for message in chat.messages)
