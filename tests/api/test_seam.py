"""Only the host touches a workspace, an agent's program or an agent's home.

A plugin watches the gateway's own process while each agent is put through what people do.
"""

import time

import pytest

from gateway.testing import Say, Tool
from tests.agents import use_codex, use_opencode
from tests.support.repositories import commit_all

WATCHER = """
    import os
    import sys

    log = open("../touched.log", "w", buffering=1)
    WATCHED = {watched!r}

    def note(action, path):
        if isinstance(path, str | os.PathLike) and os.fspath(path).startswith(WATCHED):
            print(action, path, file=log)

    def audit(event, arguments):
        if event in ("subprocess.Popen", "os.system", "os.posix_spawn", "os.fork"):
            print(event, arguments[:2], file=log)
        elif event.startswith(("open", "os.", "sqlite3.connect")) and arguments:
            note(event, str(arguments[0]).removeprefix("file://"))

    def watch(name, function):
        def watched(path, *arguments, **options):
            note(name, path)
            return function(path, *arguments, **options)

        setattr(os, name, watched)

    class Watcher(Extension):
        def __init__(self):
            self.commands = [Command("watch", "", self.begin), Command("peek", "", self.peek)]

        async def begin(self, call):
            sys.addaudithook(audit)
            for name in ("stat", "lstat", "access", "readlink"):  # These raise no audit event.
                watch(name, getattr(os, name))
            return "watching"

        async def peek(self, call):
            return f"peeked: {{call.session.workspace.exists()}}"

    @hookimpl
    def register_extension():
        return Watcher()
"""
TOOL_NAMES = {"claude": "mcp__gateway__{}", "codex": "mcp__gateway.{}", "acp": "gateway_{}"}


def use_claude(gateway):
    """An installation begins with it."""


def use_terminal(gateway):
    gateway.agent |= {"backend": "pty", "command": ["cat"], "settle": 0.2}


@pytest.mark.parametrize("use", [use_claude, use_codex, use_opencode, use_terminal])
async def test_the_gateway_asks_the_host_for_everything(gateway, model, chat, install, use):
    use(gateway)
    backend, program = gateway.agent["backend"], gateway.agent["command"][0]
    watched = (str(gateway.workspace), f"{gateway.home}/", program)
    gateway.env["XDG_STATE_HOME"] = str(gateway.root / "xdg")  # Ours, and so not in the home.
    install("watcher", WATCHER.format(watched=watched))
    (gateway.workspace / "menu.txt").write_text("tea\n")
    commit_all(gateway.workspace)
    (gateway.workspace / "menu.txt").write_text("juice\n")
    gateway.agent["allowed_tools"] = ["mcp__gateway"]
    if name := TOOL_NAMES.get(backend):
        service = {
            "op": "start",
            "name": "job",
            "program": "cat",
        }
        reply = Tool(name.format("reply"), {"text": "the-file", "files": ["menu.txt"]})
        model.script("cue-work", reply, Tool(name.format("service"), service), Say("cue-work done"))
    await gateway.start()
    chat.say("/watch")
    await chat.sees("watching")

    chat.say("cue-work")
    await chat.sees("cue-work")
    for command, answer in [
        ("/services", "job" if name else "No services"),
        ("/diff", "+juice"),
        ("/resume", "current"),
        ("/report", time.strftime("%Y-%m")),
        ("/peek", "peeked"),
        ("/project worktree", "New session in"),
    ]:
        chat.say(command)
        await chat.sees(answer)
    # /peek is there to show that the watcher works.
    assert (gateway.root / "touched.log").read_text() == f"stat {gateway.workspace}\n"
