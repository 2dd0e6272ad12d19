"""Starting a service, and what counts as ready."""

import asyncio
import json
import socket
import sys

import pytest

from gateway.hosts.client import HostError
from gateway.testing import eventually
from tests.host.hosts import alive
from tests.host.services import OWNER, WAITS_FOR_GO, ServiceClient
from tests.support.ports import free_port


async def test_start_gives_a_running_process_and_describe_gives_the_spec_back(services, client):
    started = await services.start("exec sleep 600", env={"A": "1"}, owner=OWNER)

    assert (started["state"], started["timed_out"]) == ("running", False)
    assert alive(started["pid"])
    described = await services.ask("describe")
    assert described.pop("spec") == {
        "name": "s",
        "program": "sh",
        "args": ["-c", "exec sleep 600"],
        "env": {"A": "1"},
        "cwd": str(services.folder),
        "pty": True,
        "ready": None,
        "restart": "no",
        "persist": False,
        "detached": False,
    }
    assert described.pop("created_at") <= described.pop("started_at")
    assert described == {
        "name": "s",
        "workspace": "shop",
        "id": started["id"],
        "pid": started["pid"],
        "state": "running",
        "owner": OWNER,
        "ready_at": None,
        "ready_match": None,
        "unmet": [],
        "exited_at": None,
        "exit_code": None,
        "reason": None,
        "restarts": 0,
        "output_bytes": 0,
        "persist": False,
        "detached": False,
        "machine": None,
    }
    await services.start("sleep 600", "loose", detached=True)
    assert (await client.request("ping"))["attached"] == 1
    await services.ask("stop")
    assert (await client.request("ping"))["attached"] == 0


async def test_a_bad_spec_is_refused_before_anything_starts(services):
    for spec, complaint in [
        *(({"name": name}, "`name`") for name in ("", "-a", "a b", "../a", "a\n", "a" * 49)),
        ({"ready": {"log": "("}}, "pattern is not valid"),
        ({"ready": {"log": "a" * 2001}}, "2,000 characters"),
        ({"ready": {}}, "needs a log pattern, a port or both"),
        *(({"ready": {"port": port}}, "1 to 65535") for port in (0, 65536, "80", True)),
        ({"cwd": str(services.folder / "missing")}, "does not exist"),
        ({"env": {"A;B": "1"}}, "`env`"),
        ({"args": ["a\0"]}, "`args`"),
        ({"args": ["a" * 200_000]}, "128 KiB"),
        ({"restart": "sometimes"}, "`restart`"),
    ]:
        with pytest.raises(HostError, match=complaint):
            await services.start("touch ran", **spec)

    assert await services.names() == []
    assert (await services.start("true", "A0._-" + "a" * 43))["started_at"]


async def test_a_live_name_is_refused_and_simultaneous_starts_spawn_one_process(services):
    script, ready = "echo x >> runs; echo up; sleep 600", {"log": "up"}
    starts = (services.start(script, ready=ready) for _ in range(2))
    outcomes = await asyncio.gather(*starts, return_exceptions=True)

    assert [o.code for o in outcomes if isinstance(o, HostError)] == ["name_taken"]
    assert (services.folder / "runs").read_text() == "x\n"


async def test_a_request_that_is_repeated_under_its_key_takes_effect_once(services):
    first, again = [await services.start("cat", pty=False, key="k1") for _ in range(2)]
    assert first["pid"] == again["pid"]
    first, again = [await services.ask("restart", key="k2") for _ in range(2)]
    assert first["pid"] == again["pid"]
    for text, key in (("once", "k3"), ("once", "k3"), ("end", "k4")):
        await services.ask("send", text=text, key=key)
    await services.prints("end")
    assert await services.log() == "once\nend\n"


async def test_a_program_that_cannot_launch_fails_with_the_reason_in_status_and_log(services):
    for name, spec in {"pipes": {"pty": False}, "file": {"detached": True}, "pty": {}}.items():
        await services.start("", name, program="no-such-program", **spec)
        status = await services.reaches("failed", name=name)

        assert "No such file" in status["reason"] or "not found" in status["reason"]
        assert "no-such-program" in await services.log(name)


async def test_services_belong_to_a_workspace(services, hosts):
    colleague, stranger = (
        ServiceClient(hosts.client(), services.folder),
        ServiceClient(hosts.client(), services.folder, "x"),
    )
    await services.start("cat", "web")
    await colleague.ask("send", "web", text="hello")
    await colleague.prints("hello", "web")

    assert (await colleague.names(), await stranger.names()) == (["web"], [])
    with pytest.raises(HostError, match="there are: none"):
        await stranger.ask("logs", "web")
    with pytest.raises(HostError, match="no service 'wbe'; there are: web"):
        await services.ask("stop", "wbe")
    assert (await services.ask("describe", "web", workspace=None))["workspace"] == "shop"
    await stranger.start("cat", "web")
    with pytest.raises(HostError, match="in shop and x"):
        await services.ask("stop", "web", workspace=None)


async def test_a_terminal_has_a_size_and_a_type_and_answers_queries(services):
    program = r"""
import os, time, tty
tty.setraw(os.open("/dev/tty", os.O_RDWR))
answers = b""
for query, end in ((b"\x1b[6n", b"R"), (b"\x1b[c", b"c")):
    os.write(1, query[:2]); time.sleep(0.05); os.write(1, query[2:])
    while not answers.endswith(end):
        answers += os.read(0, 1)
print(*os.get_terminal_size(), os.environ["TERM"], answers)
"""
    await services.python(program)
    await services.reaches("exited")
    assert await services.log() == r"120 40 xterm-256color b'\x1b[1;1R\x1b[?1;2c'" + "\n"


async def test_a_terminal_service_starts_through_bash_but_not_csh_with_arguments_intact(services):
    (services.folder / ".bash_profile").write_text(
        "export FROM=profile MINE=lost PATH=/extra; cd /\n"
    )
    (csh := services.folder / "csh").write_text("#!/bin/sh\nexit 9\n")
    csh.chmod(0o755)
    words = ["a b", "$HOME", "'\"`;*", "", "line\nbreak"]
    program = (
        "import json, os, sys; get = os.environ.get; "
        "print(json.dumps([sys.argv[1:], get('FROM'), get('MINE'), os.getcwd(), get('PATH')]))"
    )
    for shell, origin in (("/bin/bash", "profile"), (str(csh), None), ("/missing/zsh", None)):
        services.environment |= {"SHELL": shell, "HOME": str(services.folder)}
        spec = {"program": sys.executable, "args": ["-c", program, *words], "env": {"MINE": "'$x"}}
        await services.finish("", **spec)

        *seen, path = json.loads(await services.log(lines=1))
        assert seen == [words, origin, "'$x", str(services.folder.resolve())]
        assert path.startswith(services.environment["PATH"])
        assert path.endswith(":/extra") == bool(origin)


async def test_readiness_needs_every_condition_and_a_timeout_names_what_is_unmet(services):
    port = free_port()
    script = r"printf 'up \033[1mat\033[0m 7\n'; sleep 600"
    started = await services.start(script, ready={"log": r"^up at \d$", "port": port}, timeout=0)
    assert (started["state"], started["timed_out"]) == ("starting", True)

    async def only_the_port_is_unmet():
        waited = await services.ask("wait", until="ready", timeout=0)
        assert waited["unmet"] in (["port"], ["log", "port"])
        return waited if waited["unmet"] == ["port"] else None

    waited = await eventually(only_the_port_is_unmet, "the ready line")
    assert (waited["state"], waited["ready_match"]) == ("starting", "up at 7")
    assert (waited["met"], waited["timed_out"]) == (False, True)

    with socket.create_server(("127.0.0.1", port)):
        ready = await services.ask("wait", until="ready")
    assert (ready["state"], ready["met"], ready["unmet"]) == ("ready", True, [])


async def test_a_ready_line_is_found_in_the_middle_of_a_burst(services):
    program = "print('x\\n' * 200_000 + 'listening\\n' + 'y\\n' * 200_000); input()"
    started = await services.python(program, pty=False, ready={"log": "listening"})
    assert started["state"] == "ready"


async def test_a_service_that_is_ready_and_exits_at_once_counts_as_having_been_ready(services):
    for name, spec in {"pty": {}, "file": {"detached": True}}.items():
        started = await services.start("echo done", name, ready={"log": "done"}, **spec)
        assert started["ready_at"] and not started["timed_out"]
        await services.reaches("exited", name=name)
        assert (await services.ask("wait", name, until="ready"))["met"]


async def test_an_exit_before_readiness_ends_the_start_and_any_wait(services):
    started = await services.start(
        "exit 3", ready={"log": "never", "port": free_port()}, timeout=3600
    )

    assert (started["state"], started["exit_code"]) == ("failed", 3)
    assert (started["timed_out"], started["ready_at"], started["unmet"]) == (False, None, [])
    waited = await services.ask("wait", until="ready", timeout=3600)
    assert (waited["met"], waited["timed_out"]) == (False, False)


async def test_wait_is_for_the_exit_or_else_a_pattern_and_belongs_to_one_run(services):
    await services.start(f"printf '%0600d\\n' 0; {WAITS_FOR_GO}; exit 4")
    assert await services.prints("0{600}", until="exit") == "0" * 500
    assert (await services.ask("wait", timeout=0))["timed_out"]

    waits = [asyncio.create_task(services.ask("wait", **how)) for how in ({}, {"pattern": "never"})]
    await services.ask("describe")
    await services.ask("restart")
    for wait in waits:
        with pytest.raises(HostError, match="restarted during the wait"):
            await wait

    services.go()
    ended = await services.ask("wait")
    assert (ended["met"], ended["exit_code"]) == (True, 4)
    missed = await services.ask("wait", pattern="never", timeout=3600)
    assert (missed["met"], missed["timed_out"]) == (False, False)
