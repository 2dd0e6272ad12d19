"""A plugin can learn who may talk to an agent, and tell the admins something."""

from gateway.api import ChannelSettings
from gateway_discord.settings import DiscordSettings
from tests.support.ports import free_port

PLUGIN = """
    class Census(Extension):
        def __init__(self, gateway):
            self.gateway = gateway
            self.commands = [Command("users", "", self.users)]

        async def users(self, call):
            users = " ".join(sorted(await self.gateway.users_of(call.text)))
            for _ in range(2):
                await self.gateway.tell_admins(Reply(f"{call.text} has {users}."), key=call.id)

    @hookimpl
    def register_extension(gateway):
        return Census(gateway)
"""


async def test_an_agent_for_admins_has_more_users_once_a_group_is_given_it(gateway, chat, install):
    install("census", PLUGIN)
    gateway.config["agents"]["bold"] = gateway.agent | {"permissions": "accept-edits"}
    gateway.config["channels"]["test"]["agent"] = "main"
    keys = {"ci": {"key": "c" * 32, "agents": ["main"]}}
    gateway.config["http"] = {"port": free_port(), "admin_key": "a" * 32, "keys": keys}
    other, group = gateway.chat("2"), gateway.chat(group="team")
    await gateway.start()

    other.say("/users main")
    await chat.sees("main has api:key:ci test:1 test:2.")
    chat.say("/agent bold")
    chat.say("/users bold")
    await chat.sees("bold has test:1.")
    group.say("/agent bold")
    group.say("/users bold")
    await chat.sees("bold has test:1 test:2.")
    assert len(chat.shown("main has")) == 1
    assert not other.shown("main has")


def test_a_channel_with_its_own_check_is_taken_to_admit_unlisted_people():
    class Open(ChannelSettings):
        def allows(self, user, roles):
            return True

    discord = {"type": "discord", "token": "a.b.c"}
    assert Open(type="open").allows_unlisted
    assert DiscordSettings(**discord, allow_roles=["1"]).allows_unlisted
    assert not DiscordSettings(**discord).allows_unlisted
