import os
from pathlib import Path

import pytest

from gateway.base.redaction import Redactor
from gateway.config import changes, last_good
from gateway.config.loading import load, load_or_fall_back
from gateway.config.problems import ConfigError
from gateway.config.source import Source
from gateway.plugins.loader import Plugins
from gateway.sessions.launch import session_launch
from gateway.store.sessions import SessionRecord

TOKEN = "123456789:AAAA-a-token-that-opens-nothing_0000"
GOOD = """\
[agents.main]
backend = "claude"
workspace = "~/shop"

[channels.telegram]
token = "${BOT}"
allow_users = [1001, 1002]
"""
EXAMPLES = sorted((Path(__file__).parents[2] / "config").glob("*.toml"))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path), "BOT": TOKEN})
    (tmp_path / "shop").mkdir()
    return tmp_path


@pytest.fixture
def source(home):
    return Source.of(home / "gateway.toml")


@pytest.fixture
def read(source):
    def read(text):
        source.path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load(source, Plugins())

    return read


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + GOOD,
        GOOD.encode("utf-16"),
        GOOD.replace("\n", "\r\n"),
        GOOD.replace("1001", '" 1001 "'),
        GOOD.replace("${BOT}", f"  {TOKEN} "),
        GOOD + 'api_url = ""\nagent = " "\n',
        GOOD.replace("~/shop", "shop"),
    ],
    ids=["bom", "utf-16", "crlf", "string ids", "spaces", "blanks", "relative path"],
)
def test_a_file_as_people_really_save_it(read, text, home):
    config = read(text)
    assert config.agents["main"].workspace == home / "shop"
    assert config.channels["telegram"].allow_users == ("1001", "1002")
    assert config.secrets == {TOKEN}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("allow_users", "alow_users", 'line 7: channels.telegram.alow_users: .* "allow_users"'),
        ("[agents.main]", "[agent.main]", 'line 1: agent: unknown key; did you mean "agents"'),
        ('"claude"', '"clade"', 'line 2: agents.main.backend: .* "claude"'),
        ('"claude"', '"codex"\npermissions = "auto"', "line 3: .*codex has no auto mode"),
        ("~/shop", "~/shoop", "line 3: agents.main.workspace: there is no folder"),
        ("${BOT}", "${NOT_SET}", "line 6: channels.telegram.token: NOT_SET is set neither"),
        ('"${BOT}"', '""', "channels.telegram.token: this key is required"),
        ("[1001, 1002]", "1001", "line 7: .* expected a list"),
        ('"claude"', "“claude”", "line 2.*straight quotes"),
        ("1002]", "1002", "line 7"),
        ("1002]", '1002]\nagent = "mian"', 'line 8: .* "main"'),
        ("1002]", "1002]\n[sessions]\nidle_timout = 5", 'line 9: .* "idle_timeout"'),
        ("1002]", "1002]\n[plugins.tpying]", 'line 8: .* "typing"'),
        ('"claude"', '"claude"\nmachine = "far"', r"line 3: .* add a table \[machines.far\]"),
        ("1002]", "1002]\n[http]\nport = 1", "http.admin_key: this key is required"),
        ("1002]", '1002]\n[channels.b]\ntype = "telegram"\ntoken = "${BOT}"', "same token"),
        ("1002]", '1002]\n[webhooks]\npublic_url = "bot.org"', "line 9: .* starts with http"),
        (
            "1002]",
            '1002]\n[channels.line]\ntoken = "12345678"\nsecret = "12345678"\n'
            '[http]\nadmin_key = "12345678"\nport = 8766',
            "webhooks.port: .* must not face the internet",
        ),
    ],
)
def test_a_mistake_is_named_with_its_place(read, source, old, new, message):
    with pytest.raises(ConfigError, match=message) as caught:
        read(GOOD.replace(old, new))
    assert str(source.path) in str(caught.value) and TOKEN not in str(caught.value)


@pytest.mark.parametrize("value", ["0", "-1", "inf", "nan", '"soon"', '"0s"', "true", "9" * 400])
def test_a_timeout_must_be_a_positive_duration(read, value):
    with pytest.raises(ConfigError, match=r"sessions\.silence_timeout"):
        read(f"{GOOD}[sessions]\nsilence_timeout = {value}")


def test_the_environment_overrides_the_cores_keys(read):
    os.environ["GATEWAY_SESSIONS__MAX_LIVE"] = "3"
    sessions = read(f'{GOOD}[sessions]\nmax_live = 9\nidle_timeout = "2h"').sessions
    assert (sessions.max_live, sessions.idle_timeout) == (3, 7200)


def test_secrets_come_from_the_file_beside_the_config_too(read, home):
    (home / "secrets.env").write_text(f"\ufeffOTHER={TOKEN}\r\n")
    assert read(GOOD.replace("BOT", "OTHER")).secrets == {TOKEN}


def test_an_agent_inherits_everything_but_our_secrets(read):
    os.environ.update(COPY=f"see {TOKEN}", DISCORD_BOT_TOKEN="unused here", EDITOR="ed")
    config = read(GOOD.replace("[channels", 'env = { EMPTY = "", KEPT = "$${BOT}" }\n[channels'))
    found = {k: v for k, v in config.environment("main").items() if not k.startswith("PYTEST")}
    assert found == {"HOME": os.environ["HOME"], "EDITOR": "ed", "EMPTY": "", "KEPT": "${BOT}"}


@pytest.mark.parametrize("mistake", ["[sessions", "[sessions]\nmax_live = 0"])
def test_the_last_good_copy_has_no_secret_and_brings_back_nobody(read, source, home, mistake):
    last_good.save(read(GOOD))
    source.path.write_text(GOOD.replace(", 1002]", "]  # was 1002") + mistake)
    config, error = load_or_fall_back(source, Plugins())
    assert error and config.channels["telegram"].allow_users == ("1001",)
    assert not any(TOKEN in file.read_text() for file in home.rglob("*.json"))


@pytest.mark.parametrize(
    ("variables", "channel"), [({}, "terminal"), ({"TELEGRAM_BOT_TOKEN": TOKEN}, "telegram")]
)
def test_with_no_file_the_token_decides(variables, channel):
    os.environ.update(variables)
    assert list(load(Source.of(None), Plugins()).channels) == [channel]


def test_a_named_file_must_exist(source):
    with pytest.raises(ConfigError, match="No such file"):
        load(source, Plugins())


def test_only_a_widening_of_access_is_reported_as_one(read):
    old = read(GOOD)
    assert changes.widenings(old, read(GOOD.replace(", 1002", ""))) == []
    wider = read(
        GOOD.replace("1002", "1003").replace("[channels", 'permissions = "bypass"\n[channels')
    )
    assert changes.widenings(old, wider) == [
        "channels.telegram.allow_users gained 1003",
        "agents.main.permissions is now bypass",
    ]


@pytest.mark.parametrize(("backend", "given"), [("claude", "auto"), ("codex", "accept-edits")])
def test_a_session_keeps_auto_mode_only_under_a_backend_that_has_it(read, backend, given):
    record = SessionRecord(id="1", channel="telegram", chat="1", agent="main", permissions="auto")
    _, launch = session_launch(read(GOOD.replace("claude", backend)), record)
    assert launch.agent.permissions == given


def test_a_secret_is_redacted_in_every_spelling():
    (redact := Redactor()).add([TOKEN])
    key = TOKEN.partition(":")[2]
    for text in (TOKEN, key, TOKEN.replace(":", "%3A"), key.replace("_", "\\_")):
        assert redact(f"<{text}>") == "<(redacted)>"
    assert redact(f"cut {TOKEN[:-2]}… short") == "cut … short"
    assert redact.unfinished(f"it is {TOKEN[:20]}") == "it is "


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda file: file.name)
def test_each_example_loads(read, home, example):
    for name in ("shop", "blog"):
        (home / "code" / name).mkdir(parents=True)
    os.environ.update(
        TELEGRAM_BOT_TOKEN=TOKEN,
        SECOND_BOT_TOKEN=TOKEN.replace("1", "2"),
        DISCORD_BOT_TOKEN="MTIzNDU2Nzg5MDEyMzQ1Njc4.token.that-opens-nothing-at-all",
        SLACK_BOT_TOKEN="xoxb-opens-nothing",
        SLACK_APP_TOKEN="xapp-opens-nothing",
        LINE_CHANNEL_TOKEN="opens-nothing",
        LINE_CHANNEL_SECRET="signs-nothing",
        GATEWAY_ADMIN_KEY="an admin key",
        GATEWAY_CI_KEY="a limited key",
    )
    assert read(example.read_text()).channels


@pytest.mark.parametrize(
    ("broken", "users", "admins"),
    [
        (GOOD.replace("allow_users", "alow_users"), ("1001", "1002"), ("1001",)),
        ("", ("1001", "1002"), None),
        (GOOD.replace("1001", "l001"), ("1002",), ()),
    ],
    ids=["misspelt key", "emptied", "mangled admin"],
)
def test_a_mistake_locks_out_and_promotes_nobody(read, source, broken, users, admins):
    last_good.save(read(GOOD))
    source.path.write_text(broken)
    channel = load_or_fall_back(source, Plugins())[0].channels["telegram"]
    assert (channel.allow_users, channel.admins) == (users, admins)


def test_children_reach_loopback_past_a_proxy_whose_password_is_never_shown(read):
    assert "NO_PROXY" not in read(GOOD).environment("main")
    proxy = "http://someone:s3cret%2Fword@proxy.example:3128"
    os.environ |= {"https_proxy": proxy, "no_proxy": ".corp"}
    config = read(GOOD)
    for agent in ("main", None):
        env = config.environment(agent)
        assert env["NO_PROXY"] == env["no_proxy"] == ".corp,localhost,127.0.0.1"
        assert env["https_proxy"] == proxy
    (redact := Redactor()).add(config.sensitive)
    assert redact(f"{proxy} s3cret/word") == "http://(redacted)@proxy.example:3128 (redacted)"


@pytest.mark.parametrize(
    ("lines", "blamed"),
    [
        ("# The bot\n\nBOT=“1:curly”\n", r"secrets\.env, line 3: BOT.*not a Telegram bot token"),
        (f"BOT={TOKEN}\r\n\r\nexport BOT=\r\n", r"secrets\.env, line 3: BOT.*blank"),
        (f'A=1\n\nBOT="{TOKEN}\n', r"secrets\.env, line 3: .*NAME=value"),
        (f"BOT: {TOKEN}\n", r"secrets\.env, line 1: .*NAME=value"),
        (f"BOT={TOKEN}\0\n", r"secrets\.env, line 1: BOT"),
    ],
)
def test_a_bad_secret_is_blamed_on_its_own_file_and_line(read, home, lines, blamed):
    del os.environ["BOT"]
    (home / "secrets.env").write_text(lines)
    with pytest.raises(ConfigError, match=blamed) as caught:
        read(GOOD)
    assert "curly" not in str(caught.value) and TOKEN not in str(caught.value)


def test_a_good_secret_is_not_blamed(read, home):
    (home / "secrets.env").write_text(f"BOT={TOKEN}\nan unused line\n")
    os.environ["BOT"] = "wrong"
    with pytest.raises(ConfigError, match=r"toml, line 6: .*BOT in the environment"):
        read(GOOD)
    (home / "service.env").write_text("\nBOT=wrong\n")
    with pytest.raises(ConfigError, match=r"service\.env, line 2: BOT"):
        read(GOOD)
    del os.environ["BOT"]
    with pytest.raises(ConfigError, match=r"^\S*gateway\.toml, line 8: channels\.telegram\.tokn"):
        read(GOOD + 'tokn = "${BOT}"')
