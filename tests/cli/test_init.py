import asyncio
import json
import os
import pty
import select
import signal
import subprocess
import tomllib
from pathlib import Path

import pytest

from gateway.config.reading import read_variables
from gateway.testing import Say, claude_binary, eventually
from tests.cli.helpers import in_process, mode
from tests.support.discord_api import DiscordAPI
from tests.support.line_api import LineAPI
from tests.support.platforms import Line, Slack, Telegram
from tests.support.ports import free_port
from tests.support.slack_api import SlackAPI


@pytest.fixture
def secrets(gateway):
    return gateway.config_path.with_name("secrets.env")


@pytest.fixture
def flags(gateway, telegram):
    gateway.env["TELEGRAM_BOT_TOKEN"] = telegram.token
    return "init", "--set", f"channel.api_url={telegram.url}", "--workspace", gateway.workspace


def written(gateway):
    return tomllib.loads(gateway.config_path.read_text())


class Terminal:
    def __init__(self, gateway, *arguments):
        self._keyboard, tty = pty.openpty()
        self.shown, self._answered = "", 0
        self.process = subprocess.Popen(
            [*gateway.command, *arguments, "--config", gateway.config_path],
            **dict.fromkeys(("stdin", "stdout", "stderr"), tty),
            env=gateway.env | {"SCRATCH_INSTALLATION": str(gateway.root)},
            cwd=gateway.workspace,
            start_new_session=True,
            # If the tests run as a background job, their children would ignore Ctrl-C.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        self._tty = tty

    async def shows(self, text):
        def found():
            while select.select([self._keyboard], [], [], 0)[0]:
                self.shown += os.read(self._keyboard, 4096).decode(errors="replace")
            assert text in self.shown or self.process.poll() is None, self.shown
            return text in self.shown[self._answered :]

        await eventually(found, repr(text))
        self._answered = self.shown.index(text, self._answered) + len(text)

    async def answer(self, question, reply=""):
        await self.shows(question)
        os.write(self._keyboard, f"{reply}\n".encode())

    async def exit_code(self):
        code = await asyncio.to_thread(self.process.wait, 60)
        os.close(self._keyboard)
        os.close(self._tty)
        return code


async def test_from_nothing_to_a_first_answer_on_telegram(gateway, telegram, model, secrets):
    gateway.env["GATEWAY_STATE_DIR"] = str(gateway.state_dir)
    terminal = Terminal(gateway, "init", "--set", f"channel.api_url={telegram.url}")
    await terminal.answer("Chat on", "telegram")
    await terminal.shows("BotFather")
    await terminal.answer("The token", "not a token")
    await terminal.shows("not a Telegram bot token")
    await terminal.answer("The token", "1:unknown")
    await terminal.answer("The token", f" {telegram.token} ")
    await terminal.shows(f"@{telegram.username}")
    await terminal.answer("The folder", "/no/such/folder")
    await terminal.answer("The folder")
    await terminal.answer("Confine the agent? [y/N]")
    await terminal.answer("[claude]")
    await terminal.shows("Now write")
    telegram.user_says(telegram.dm(77), "\x1b[2Jlet me in", user_id=77)
    await terminal.answer("(id 77)", "n")
    telegram.user_says(telegram.dm(), "greeting")
    await terminal.answer(f"(id {telegram.user_id})", "y")
    await terminal.shows("gateway run")
    assert await terminal.exit_code() == 0
    assert "\x1b[2J" not in terminal.shown and telegram.token not in terminal.shown
    assert "paired" in telegram.messages(telegram.dm())[-1].text

    text = gateway.config_path.read_text()
    assert telegram.token not in text and "# the first is the admin" in text
    assert written(gateway)["channels"]["telegram"]["allow_users"] == [str(telegram.user_id)]
    assert written(gateway)["agents"]["main"]["workspace"] == str(gateway.workspace)
    assert "# confine = true" in text and "confine" not in written(gateway)["agents"]["main"]
    assert (read_variables(secrets), mode(secrets)) == (
        {"TELEGRAM_BOT_TOKEN": telegram.token},
        0o600,
    )

    model.script("question", Say("an answer"))
    await gateway.start(save=False)
    telegram.user_says(telegram.dm(), "question")
    await Telegram(telegram).dm().sees("an answer")
    assert "greeting" not in json.dumps([call.body for call in model.calls])


async def test_discord_pairs_and_offers_its_suggested_keys(gateway, cli, secrets):
    async with DiscordAPI() as api:
        urls = f"--set=channel.api_url={api.url}", f"--set=channel.gateway_url={api.gateway_url}"
        answers = f"{api.token}\ny\n{gateway.workspace}\ny\n"
        wizard = asyncio.create_task(
            cli("init", "--channel=discord", "--backend=claude", *urls, input=answers)
        )
        await api.wait_until_connected()
        api.user_says(api.dm(), "hello")
        result = await wizard
    assert result.code == 0 and "threads = true" in result.stderr, result
    table = written(gateway)["channels"]["discord"]
    assert table["threads"] and table["allow_users"] == [str(api.user_id)]
    assert read_variables(secrets) == {"DISCORD_BOT_TOKEN": api.token}
    assert (await cli("config", "check")).code == 0


async def test_from_nothing_to_a_first_answer_on_line(gateway, cli, secrets):
    gateway.env["GATEWAY_STATE_DIR"] = str(gateway.state_dir)
    async with LineAPI() as api:
        port, api.endpoint = free_port(), None
        keys = f"--set=channel.api_url={api.url}", f"--set=webhooks.port={port}"
        terminal = Terminal(gateway, "init", "--channel=line", "--backend=claude", *keys)
        await terminal.shows("manager.line.biz")
        await terminal.answer("The token", api.token)
        await terminal.answer("The secret", api.secret)
        await terminal.shows(f"http://127.0.0.1:{port}")
        await terminal.answer("public address", "bot.example.org")
        await terminal.answer("public address", f"{api.public_url}/line")
        await terminal.shows("no webhook address yet")
        await terminal.answer("The folder")
        await terminal.answer("Confine the agent? [y/N]")
        await terminal.shows("Now write")
        api.endpoint, api.webhook_url = f"{api.public_url}/line", f"http://127.0.0.1:{port}/line"
        api.redelivery = True
        api.user_says(api.dm(), "greeting")
        await api.wait_until_delivered()  # Before the operator answers, or it would come again.
        await terminal.answer(f"(id {api.user_id})", "y")
        assert await terminal.exit_code() == 0
        assert "paired" in api.messages(api.dm())[-1].text
        assert written(gateway)["webhooks"] == {"port": port, "public_url": api.public_url}
        stored = {"LINE_CHANNEL_TOKEN": api.token, "LINE_CHANNEL_SECRET": api.secret}
        assert read_variables(secrets) == stored

        await gateway.start(save=False)
        (chat := Line(api).dm()).say("/start")
        await chat.sees("Write here")
        assert f"LINE reaches {api.endpoint}" in " ".join((await cli("doctor")).stdout.split())


async def test_slack_pairs_with_its_two_tokens(gateway, cli, secrets):
    async with SlackAPI() as api:
        answers = (
            f"{api.app_token}\n{api.token}\n{api.token}\n{api.app_token}\n{gateway.workspace}\ny\n"
        )
        flags = "--channel=slack", "--backend=claude", f"--set=channel.api_url={api.url}"
        wizard = asyncio.create_task(cli("init", *flags, input=answers))
        await api.wait_until_connected()
        (chat := Slack(api).dm()).say("hello")
        result = await wizard
        assert result.code == 0 and "starts with xoxb-" in result.stderr, result
        assert "manifest.json" in result.stderr and chat.shown("You are paired")
    assert written(gateway)["channels"]["slack"]["allow_users"] == [api.user_id]
    assert read_variables(secrets) == {
        "SLACK_BOT_TOKEN": api.token,
        "SLACK_APP_TOKEN": api.app_token,
    }
    assert "webhooks" not in written(gateway)


async def test_a_missing_extra_ends_init_and_is_not_taken_for_a_wrong_token(gateway, monkeypatch):
    monkeypatch.setattr("gateway_slack.find_spec", lambda name: None)
    result = await in_process(gateway, "init", "--channel=slack", input="xoxb-a\nxapp-b\n")
    assert result.code == 1 and "pip install" in result.stderr, result
    assert "tries the same again" not in result.stderr and "the network" not in result.stderr


async def test_ctrl_c_skips_pairing_and_keeps_the_rest(gateway, telegram, flags):
    terminal = Terminal(gateway, *flags, "--channel=telegram", "--backend=claude")
    await telegram.wait_until_connected()
    terminal.process.send_signal(signal.SIGINT)
    await terminal.shows("Nobody is allowed yet")
    assert await terminal.exit_code() == 0
    assert written(gateway)["channels"]["telegram"]["allow_users"] == []


async def test_a_script_is_asked_nothing_and_overwrites_nothing(gateway, cli, flags, secrets):
    secrets.write_text("# mine\nOTHER=1\n")
    command = f"agent.command={json.dumps([str(claude_binary())])}"
    flags += ("--yes", "--user", "5", "--set", command, "--set", "agent.permissions=plan")
    assert (await cli(*flags, "--json")).json()["allow_users"] == ["5"]
    agent = written(gateway)["agents"]["main"]
    assert (agent["backend"], agent["permissions"]) == ("claude", "plan")
    assert secrets.read_text().startswith("# mine\nOTHER=1\n") and mode(secrets) == 0o600

    gateway.config_path.write_text("# precious")
    assert "--force" in (await cli(*flags)).stderr
    assert (await cli("init", input="\n")).code == 1
    assert gateway.config_path.read_text() == "# precious"
    *_, earlier = (await cli(*flags, "--force", "--json")).json()["files"]
    assert "agents" in written(gateway) and Path(earlier).read_text() == "# precious"


@pytest.mark.parametrize(
    ("token", "more", "complaint"),
    [
        ("", ["--channel=telegram"], "TELEGRAM_BOT_TOKEN"),
        ("", [], "--channel"),
        ("1:a-token-that-nobody-has", [], "not ready"),
        (None, ["--channel=telegramm"], '"telegram"'),
        (None, ["--backend=cloud"], '"claude"'),
        (None, ["--backend=claude", "--set=agent.permissions=all"], "permissions"),
    ],
)
async def test_a_mistake_is_named_and_nothing_is_written(
    gateway, cli, flags, token, more, complaint
):
    if token is not None:
        gateway.env["TELEGRAM_BOT_TOKEN"] = token
    result = await cli(*flags, "--yes", *more)
    assert result.code and complaint in result.stderr and "nobody-has" not in result.stderr
    assert not list(gateway.config_path.parent.iterdir())


async def test_an_agent_that_is_not_ready_is_named_once_at_the_end(cli, flags):
    result = await cli(*flags, "--yes", "--backend=claude", '--set=agent.command=["absent"]')
    assert result.stderr.count("Cannot find the program absent") == 1
    assert result.code == 0 and "Then start it" in result.stdout


async def test_a_stored_token_is_not_replaced_unasked(gateway, cli, flags, secrets):
    secrets.write_text("TELEGRAM_BOT_TOKEN=1:old\n")
    result = await cli(*flags, "--yes", "--backend=claude", '--set=agent.command=["absent"]')
    assert result.code == 1 and "holds another TELEGRAM_BOT_TOKEN" in result.stderr
    assert "1:old" in secrets.read_text() and not gateway.config_path.exists()
