"""A service's logs and input, and services that behave badly."""

import asyncio
import base64

import psutil
import pytest

from gateway.host.services import text_search
from gateway.hosts.client import HostError
from gateway.testing import eventually
from tests.host.hosts import ENV, drain, shell
from tests.host.services import WAITS_FOR_GO

SMALL_LOGS = "import gateway.host.services.log as log; log.ROTATE_AT = 1000"
SHORT_SEARCH_TIMEOUT = """
import gateway.host.services.search_workers as s
s._PROGRAM = s._PROGRAM.replace("CPU_SECONDS = 2", "CPU_SECONDS = 0.3")
"""


def numbers(first: int, last: int) -> str:
    return "".join(f"{n}\n" for n in range(first, last + 1))


async def test_logs_give_the_tail_the_head_or_matching_lines_without_escape_codes(services):
    await services.finish(r"seq 1500; printf '\033]0;title\007\033[31m10%%\rred\033[0m\n'")

    assert await services.log() == numbers(1402, 1500) + "red\n"
    assert await services.log(lines=2, head=True) == "1\n2\n"
    assert await services.log(grep=r"^14\d$") == numbers(140, 149)
    assert (await services.log(lines=5000)).count("\n") == 1000
    with pytest.raises(HostError, match="pattern is not valid"):
        await services.log(grep="[")


def test_an_excerpt_is_at_most_256_kib():
    excerpt = text_search.excerpt(("é" * 999 + "\n").encode() * 1000, 1000, False, None)
    assert excerpt["truncated"] and 255 << 10 < len(excerpt["text"].encode()) <= 256 << 10


def test_a_search_sees_clean_text_however_the_output_is_split():
    search, output = text_search.Search(), "a\r\n\x1b[1;32mrésumé\x1b[0m ok\r\n".encode()
    answers = [search(bytes([byte]), "a\nrésumé ok\n", False)["match"] for byte in output]
    assert answers == [None] * (len(output) - 1) + ["a\nrésumé ok\n"]


def test_a_search_looks_back_over_65536_characters():
    assert text_search.Search()(b"!" + b"x" * 65_535, "!", True) == {"match": "!"}
    assert text_search.Search()(b"!" + b"x" * 65_536, "!", True) == {"match": None}


async def test_follow_waits_for_output_past_a_cursor(services):
    await services.start(f"echo old; {WAITS_FOR_GO}; echo new; sleep 600", pty=False)
    cursor = (await services.ask("logs", follow=True, cursor=0))["cursor"]
    quiet = await services.ask("logs", follow=True, cursor=cursor, timeout=0)
    assert (quiet["text"], quiet["timed_out"], quiet["cursor"]) == ("", True, 4)

    following = asyncio.create_task(services.ask("logs", follow=True, cursor=cursor))
    services.go()
    assert ((await following)["text"], (await following)["cursor"]) == ("new\n", 8)


async def test_only_an_unfiltered_read_of_a_terminal_has_the_raw_stream(services):
    await services.finish(r"printf '\033[31mred'")
    await services.finish("echo plain", "piped", pty=False)

    terminal = (await services.ask("logs", raw=True))["terminal"]
    assert base64.b64decode(terminal["output"]) == b"\x1b[31mred"
    assert "terminal" not in await services.ask("logs", raw=True, grep="red")
    assert "terminal" not in await services.ask("logs", "piped", raw=True)


async def test_a_restart_or_a_fresh_start_rotates_the_log_and_one_earlier_file_is_kept(services):
    script = "echo run >> runs; wc -l < runs | tr -d ' '"
    await services.finish(script)
    await services.ask("restart")
    await services.reaches("exited")
    assert await services.log() == "1\n2\n"

    assert (await services.finish(script))["output_bytes"] == len("3\r\n")
    assert await services.log() == "2\n3\n"


@pytest.mark.parametrize("spec", [{"pty": False}, {"detached": True}])
async def test_a_full_log_rotates_and_reads_span_both_files(hosts, services, spec):
    await hosts.host(prelude=SMALL_LOGS)
    script = "for n in 1 2 3; do until [ -e $n ]; do sleep 0.02; done; seq ${n}000 ${n}249; done"
    await services.start(f"{script}; {WAITS_FOR_GO}; echo end", **spec)
    for n in "123":
        (services.folder / n).touch()
        await services.prints(f"{n}249")
        await services.log()
    services.go()

    assert (await services.reaches("exited"))["output_bytes"] == 3 * 1250 + 4
    assert await services.log(lines=1000) == numbers(3000, 3249) + "end\n"
    await eventually(lambda: len(list(hosts.files.glob("services/*/*.log"))) == 2)


async def test_send_types_text_and_keys_into_a_terminal(services):
    program = r"""
import os, tty
tty.setraw(0)
for mode in ("", "\x1b[?1h"):
    print(mode + "go on")
    got = b""
    while not got.endswith(b"\x04"):
        got += os.read(0, 1)
    print(got)
"""
    await services.python(program, ready={"log": "go on"})
    await services.ask("send", text="a")
    keys = ["Tab", "Escape", "UP", "ctrl_c", "Enter", "Ctrl-D"]
    sent = await services.ask("send", text="b", enter=False, keys=keys)
    await services.prints("go on", cursor=sent["cursor"])
    await services.ask("send", keys=["up", "ctrl-d"])
    await services.reaches("exited")

    lines = (await services.log()).splitlines()
    assert lines[1::2] == [r"b'a\rb\t\x1b\x1b[A\x03\r\x04'", r"b'\x1bOA\x04'"]


async def test_ctrl_c_and_ctrl_d_keep_their_meaning_on_pipes_and_terminals(services):
    for pty in (True, False):
        for key, outcome in (("ctrl-c", "killed by signal 2"), ("ctrl-d", "exited with code 0")):
            await services.start("echo up; exec cat", pty=pty, ready={"log": "up"})
            await services.ask("send", keys=[key])
            assert outcome in (await services.ask("wait"))["reason"]


async def test_a_signal_reaches_the_whole_tree(services):
    program = """
import os, signal
signal.signal(signal.SIGHUP, lambda *_: os.write(1, b"hup\\n"))
if not os.fork():
    os.setsid()
    print("up")
while True:
    signal.pause()
"""
    await services.python(program, pty=False, ready={"log": "up"})
    await services.ask("send", signal="SIGHUP")
    await services.prints("hup\nhup")


async def test_send_refuses_nothing_to_send_no_stdin_and_an_ended_service(services):
    await services.start("sleep 600", detached=True)
    for fields, complaint in [
        ({}, "nothing to send"),
        ({"text": ""}, "nothing to send"),
        ({"text": "a"}, "no stdin"),
        ({"keys": ["hyper"]}, "no key 'hyper'; there are enter"),
        ({"signal": "STOP"}, "one of INT, TERM"),
    ]:
        with pytest.raises(HostError, match=complaint):
            await services.ask("send", **fields)
    await services.ask("send", signal="KILL")
    await services.reaches("failed")
    with pytest.raises(HostError, match="its state is failed"):
        await services.ask("send", signal="INT")


async def test_floods_and_unread_input_hold_up_nothing_else(services, client):
    await services.start("yes", "piped", pty=False)
    await services.start(r"stty raw -echo; while :; do printf '\033[6n'; done", "asking")
    await services.start("sleep 600", "deaf", pty=False)
    await services.ask("send", "deaf", text="x" * 900_000)
    with pytest.raises(HostError, match="at most 1 MiB"):
        await services.ask("send", "deaf", text="x" * 900_000)

    await shell(client, "agent", "echo answer")
    assert (await drain(client, "agent"))[0] == b"answer\n"
    await services.prints("y\n", "piped")
    for name in ("piped", "asking", "deaf"):
        assert (await services.ask("stop", name))["state"] == "exited"


async def test_a_pathological_pattern_is_cut_off_outside_the_host(hosts, services, client):
    host = psutil.Process((await hosts.host(prelude=SHORT_SEARCH_TIMEOUT)).pid)
    pattern = "(a+)+$"
    started = await services.start(f"echo {'a' * 60}!; exec sleep 600", ready={"log": pattern})
    assert (started["state"], started["unmet"]) == ("starting", ["log"])
    assert "too slow" in started["reason"]

    for request in (services.ask("wait", pattern=pattern), services.log(grep=pattern)):
        with pytest.raises(HostError, match="too slow"):
            await request
    assert (await client.run(["true"], cwd="/", env=ENV, timeout=30)).code == 0
    assert [child.pid for child in host.children()] == [started["pid"]]
