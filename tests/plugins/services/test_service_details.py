"""Approvals, screens and the relaying of completions, without a gateway."""

import asyncio
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from pydantic import ValidationError

from gateway.api import Address, ServiceStatus, ToolCall, UserError, Workspace
from gateway_services import cli, completions
from gateway_services.operations import KnownService, ServiceOperations
from gateway_services.params import Spec, ToolParams, Wait
from gateway_services.screens import Screens
from gateway_services.tool import ServiceTool

BLANK = dict.fromkeys(ServiceStatus.__dataclass_fields__)


def local(session, folder=None):
    return Workspace(folder or session.workspace, {})


@pytest.fixture
def operations():
    return ServiceOperations(SimpleNamespace(workspace=local))


@pytest.fixture
def asked(tmp_path, operations):
    approval = ServiceTool(operations).approval
    call = ToolCall(
        "call", SimpleNamespace(id="s", agent="a", workspace=tmp_path, machine=None, child_of=None)
    )
    return lambda op, **fields: asyncio.run(approval(call, ToolParams(op=op, name="web", **fields)))


def test_a_plain_start_is_judged_as_its_command_line(asked):
    for cwd in (None, "sub"):
        assert asked("start", program="npm", args=["a b"], cwd=cwd).command == "npm 'a b'"


@pytest.mark.parametrize(
    ("fields", "shown"),
    [
        ({"env": {"LD_PRELOAD": "x.so"}}, "LD_PRELOAD=x.so"),
        ({"cwd": "/"}, "in `/`"),
        ({"cwd": "link"}, "in `/`"),
        ({"cwd": "sub", "program": "./test.sh"}, "sub`"),
        ({"ready": {"port": 1, "host": "localhost"}}, "localhost"),
        ({"restart": "always"}, "restarted always"),
        ({"persist": True}, "persistent"),
        ({"detached": True}, "detached"),
    ],
)
def test_whatever_changes_a_commands_meaning_is_shown_and_no_rule_covers_it(
    asked, tmp_path, fields, shown
):
    (tmp_path / "link").symlink_to("/")
    needed = asked("start", **{"program": "npm"} | fields)
    assert needed.command is None and shown in needed.detail


def test_typing_and_restarting_need_approval_and_looking_does_not(asked, operations, tmp_path):
    assert "````\n```\nrm x\n````" in asked("send", text="```\nrm x").detail
    with pytest.raises(UserError, match="`describe` for web first"):
        asked("restart")
    operations.known[None, str(tmp_path), "web"] = KnownService("1", Spec(program="serve"))
    assert "```sh\nserve\n```" in asked("restart").detail
    assert not any(asked(op) for op in ("list", "describe", "logs", "wait", "stop"))


def test_an_incomplete_call_is_refused_before_anybody_is_asked(asked):
    with pytest.raises(UserError, match="needs a `program`"):
        asked("start")
    with pytest.raises(ValidationError):
        asked("ping")


def test_timeouts_are_clamped():
    assert [Wait(name="a", timeout=t).timeout for t in (-1, 5, 1e12)] == [0.05, 5, 3600]


@pytest.mark.parametrize("padding", [0, 5000])
async def test_a_screen_has_its_rows_and_colours_however_long_the_output(padding):
    output = b"x" * padding + b"\x1b[2J\x1b[H\x1b[1;33mwarn\x1b[0m ok\r\n\x1b[48;5;196m!"

    assert await Screens().render(output, 20, 3) == [
        [{"text": "warn", "fg": "yellow", "bold": True}, {"text": " ok"}],
        [{"text": "!", "bg": "#ff0000"}],
        [],
    ]


async def test_a_completion_is_acknowledged_only_once_it_has_been_accepted():
    owner = {"channel": "c", "chat": "1", "session": "s", "since": 5.0, "requester": None}
    status = {"name": "web", "state": "failed", "exit_code": 2, "reason": "exited with code 2"}
    status = BLANK | status | {"owner": owner}
    steps, acknowledged = [], asyncio.Event()

    async def host(op, **fields):
        if op == "service.acknowledge":
            steps.append(fields)
            acknowledged.set()
            await asyncio.Future()
        return {"completions": [{"id": "c1", "owner": owner, "service": status}]}

    async def prompt(to, text, **fields):
        steps.append((to, fields))
        if len(steps) == 1:
            raise UserError("not now")

    relay = asyncio.create_task(completions.relay(SimpleNamespace(host=host, prompt=prompt)))
    await asyncio.wait_for(acknowledged.wait(), 30)
    relay.cancel()

    attempt = (Address("c", "1"), {"key": "c1", "session": "s", "since": 5.0, "on_behalf": None})
    assert steps == [attempt, attempt, {"completion": "c1"}]


def test_a_grant_reaches_one_service_or_one_spec(asked, operations, tmp_path):
    grants = [asked("send", text=text) for text in "ab"]
    for word in "12":
        operations.known[None, str(tmp_path), "web"] = KnownService(word, Spec(program="cat"))
        grants += [asked("send", text="a"), asked("restart")]
        grants += [asked("start", program="cat", env={"A": word})]
    assert len({grant.scope for grant in grants} - {None}) == len(grants)
    assert asked("send", text="a").scope == asked("send", text="b").scope


@pytest.mark.parametrize("op", ["restart", "send"])
async def test_an_approval_is_bound_to_the_service_that_it_showed(tmp_path, op):
    status = {"name": "web", "workspace": str(tmp_path), "id": "new", "owner": None}

    async def host(op, **fields):
        service = BLANK | status | {"reason": fields.get("service_id")}
        spec = {"name": "web", "program": "dog", "cwd": "/"}
        return {"service": service, "spec": spec, "cursor": 0, "timed_out": False}

    operations = ServiceOperations(
        SimpleNamespace(host=host, workspace=local, environment=lambda agent: {})
    )
    operations.known[None, str(tmp_path), "web"] = KnownService("shown", Spec(program="cat"))
    session = SimpleNamespace(
        machine=None,
        child_of=None,
        id="s",
        agent="a",
        workspace=tmp_path,
        address=Address("c", "1"),
        requester=None,
    )
    tool, call, params = (
        ServiceTool(operations),
        ToolCall("c", session),
        ToolParams(op=op, name="web"),
    )
    await tool.approval(call, params)
    assert '"reason": "shown"' in await tool.run(call, params)


@pytest.mark.parametrize(("ready", "code"), [(None, 0), ({"log": "up"}, 1)])
def test_a_restart_fails_if_the_service_ends_before_it_is_ready(ready, code):
    reply = BLANK | {
        "name": "web",
        "workspace": "w",
        "state": "exited",
        "timed_out": False,
        "spec": {"name": "web", "program": "true", "cwd": "/", "ready": ready},
    }
    operator = SimpleNamespace(call=lambda *_, **__: reply)
    result = CliRunner().invoke(cli.restart, ["web", "--json"], obj=operator)
    assert result.exit_code == code and "exited" in result.output
