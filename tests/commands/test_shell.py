"""/sh and /file."""

import pytest

from gateway.api import CompletedProcess, Workspace
from gateway.builtin.commands.shell import process, replies
from gateway.builtin.commands.typed import as_typed
from gateway.testing import eventually

SECRET = "a-configured-secret"


def sleepers(gateway):
    return [p for p in gateway.processes() if p.name() == "sleep"]


async def file_named(chat, name):
    def probe():
        return [m.file[1] for m in chat.messages if m.file and m.file[0] == name]

    return (await chat.until(probe, name))[-1]


@pytest.mark.parametrize(
    ("received", "typed"),
    [
        ("git commit —amend -m “it’s”", 'git commit --amend -m "it\'s"'),
        ("go\xa0test ./…", "go test ./..."),
        ("`echo “é” —`", "echo “é” —"),
        ("`` echo `date` ``", "echo `date`"),
        ("```sh\nls\npwd\n```", "ls\npwd"),
        ("```ls\npwd```", "ls\npwd"),
        ("`which a` --b `pwd`", "`which a` --b `pwd`"),
    ],
)
def test_a_command_is_what_was_typed(received, typed):
    assert as_typed(received) == typed


def test_output_is_redacted_once_it_is_plain_and_before_it_is_cut():
    def shown(output):
        done = CompletedProcess(0, output, "", False)
        return replies.ended("x", done, 0, False, lambda text: text.replace(SECRET, "(redacted)"))

    assert shown("1%\r99%\r\na-\x1b[31mconfigured\x1b[0m-secret\n").text.endswith(
        "$ x\n99%\n(redacted)\n```"
    )
    assert "secret" not in shown(SECRET + "x" * 1390).text
    cut_by_the_host = shown(SECRET[2:] + "\n" + "line\n" * 2**18)
    assert "last MiB" in cut_by_the_host.text and len(cut_by_the_host.text) < 2000
    assert cut_by_the_host.files[0].content == "line\n" * 2**18


async def test_a_command_ends_at_the_deadline_with_what_it_printed(tmp_path, monkeypatch):
    monkeypatch.setattr(process, "DEADLINE", 1.0)
    workspace = Workspace(tmp_path, {"PATH": "/usr/bin:/bin"})
    done = await process.run(workspace, "id", "echo so far; sleep 600")
    text = replies.ended("x", done, 1, False, str).text
    assert "Stopped at the deadline" in text and "so far" in text


async def test_commands_and_files_without_a_turn(gateway, model, platform):
    chat, guest, work = platform.dm(), platform.dm(1), gateway.workspace
    gateway.env["SOME_TOKEN"] = SECRET
    gateway.agent["env"] = {"GREETING": "hello"}
    gateway.config_path = work / "gateway.toml"
    (work / "src").mkdir()
    for name, text in {"it’s.txt": "curly", ".env": "x", "leak.txt": SECRET, "empty": ""}.items():
        (work / name).write_text(text)
    (gateway.home / "outside.txt").write_text("outside")
    (work / "link.txt").symlink_to(gateway.home / "outside.txt")
    with (work / "huge.bin").open("wb") as huge:
        huge.truncate(11 * 2**20)
    await gateway.start()

    guest.say("/sh touch by-guest")
    await guest.sees("Only an admin")
    chat.say(
        "/sh echo $GREETING ${BOT_TOKEN:-unset}; pwd >&2; echo $SOME_TOKEN; sleep 600 & exit 3"
    )
    shown = (await chat.sees("Exit code 3")).text
    assert f"hello unset\n{work}\n(redacted)" in shown and not sleepers(gateway)
    chat.say("/sh seq 5000 | tee “my numbers.txt”")
    assert "4999\n5000" in (await chat.sees("in the file")).text
    numbers = await file_named(chat, "output.txt")
    assert numbers.split() == [b"%d" % n for n in range(1, 5001)]

    guest.say("/file “my numbers.txt”")
    assert await file_named(guest, "my numbers.txt") == numbers
    refusals = {
        "": "Name a file",
        "src": "is a folder",
        "missing.txt": "There is no file",
        ".env": "looks like it holds secrets",
        "link.txt": "link.txt is outside the workspace",
        "../home/outside.txt": "outside.txt is outside the workspace",
        "gateway.toml": "the gateway's own files",
        "leak.txt": "holds a configured secret",
        "empty": "is empty",
    }
    if platform.name == "discord":
        refusals["huge.bin"] = "limit of 10 MiB"
    for name, reason in refusals.items():
        guest.say(f"/file {name}")
        await guest.sees(reason)
    assert sum(bool(m.file) for m in guest.messages) == 1
    assert not model.calls and not (work / "by-guest").exists() and not platform.refused()


async def test_a_long_command_holds_up_nothing_and_never_runs_twice(gateway, chat):
    runs = gateway.workspace / "runs"
    await gateway.start()
    chat.say("/sh echo so far; trap '' TERM; setsid sleep 600 & sleep 600")
    running = await chat.sees("Still running", silent=True)
    stop = running.buttons["Stop"]
    chat.say("/stop")
    assert "\nso far" in (await chat.sees("Stopped after")).text
    assert running.silent and not sleepers(gateway) and not chat.shown("No turn")
    assert not (await chat.sees("took a while", silent=True)).buttons
    assert not chat.shown("Still running")
    chat.say(stop)
    await chat.sees("already ended")

    chat.say("/sh echo ran >> runs; sleep 600")
    await eventually(runs.exists, "the command to begin")
    await chat.sees("Still running", silent=True)
    await gateway.kill()
    await gateway.start()
    lost = await chat.sees("It was not run again")
    assert sleepers(gateway)
    await chat.press(lost, "Stop")
    await eventually(lambda: not sleepers(gateway), "the command to end")
    chat.say("/sh cat runs")
    await chat.sees("Exit code 0")
    assert runs.read_text() == "ran\n" and len(chat.shown("not run again")) == 1
    assert len(chat.shown("took a while")) == 2
