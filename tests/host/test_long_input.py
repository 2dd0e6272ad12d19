"""A terminal drops the end of a long line, so such a line is refused before any of it is typed."""

import sys

import pytest

from gateway.host.terminal import MAX_LINE
from gateway.hosts.client import HostError
from tests.host.test_terminals import Program

COUNTS_LINES = "print('up')\nwhile True: print(f'length {len(input())}.')"
READY = {"log": "^up$"}


async def test_a_line_that_a_services_terminal_would_cut_is_refused(services):
    await services.python(COUNTS_LINES, ready=READY)
    for text in ("x" * (MAX_LINE + 1), "first\n" + "é" * (MAX_LINE // 2 + 1) + "\nlast"):
        with pytest.raises(HostError, match=f"{MAX_LINE + 1:,} bytes.*shorter lines"):
            await services.ask("send", text=text)

    await services.ask("send", text="x" * (MAX_LINE - 1), enter=False)
    with pytest.raises(HostError, match="Nothing was typed"):
        await services.ask("send", text="yy")
    await services.ask("send", text="y")
    assert await services.prints(r"length \d+\.") == f"length {MAX_LINE}."


async def test_many_short_lines_arrive_whole(services):
    program = "import sys; print('up'); print(f'length {len(sys.stdin.read())}.')"
    await services.python(program, ready=READY)
    await services.ask("send", text="\n".join(["x" * 999] * 100), keys=["ctrl-d"])
    assert await services.prints(r"length \d+\.") == "length 100000."


async def test_a_program_that_reads_keys_gets_a_first_line_or_a_paste_of_any_length(services):
    program = (
        "import sys, tty; tty.setcbreak(0); print('up')\n"
        "for line in sys.stdin: print(f'length {len(line)}.')"
    )
    await services.python(program, ready=READY)
    with pytest.raises(HostError, match=r"20,000 bytes.*by itself"):  # A shell would cut it.
        await services.ask("send", text="wc -c\n" + "x" * 20_000)

    await services.ask("send", text="x" * 100_000 + "\n", enter=False)
    assert await services.prints(r"length \d+\.") == "length 100001."
    await services.ask("send", text="\x1b[200~\n" + "x" * 6000 + "\n\x1b[201~", enter=False)
    assert await services.prints(r"length 6001\.")


async def test_an_agents_terminal_reports_a_refusal_and_drops_the_enter_after_it(client):
    program = Program(client)
    await program.start(f'exec {sys.executable} -c "{COUNTS_LINES}"')
    await program.report_with(b"up")
    await program.write({"text": "x" * 6000}, {"key": "enter"}, {"text": "ok"}, {"key": "enter"})

    assert (await program.report_with(b"length 2."))["typed"] == 4
    assert program.shown.count(b"length") == 1
    assert "6,000 bytes" in (await client.read("t", 0)).data.decode()
