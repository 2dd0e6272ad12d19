"""Confining an installation's agent, and finding out what it can do from in there."""

import contextlib
import functools
import itertools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import tomlkit

from gateway.config import confined
from gateway.testing import Say
from gateway_confine import installation
from tests.agents import use_codex
from tests.support.scripts import bash

SRT = Path(__file__).parents[1] / "agents" / "node_modules" / ".bin" / "srt"
_serial = itertools.count(1)


def require_runtime():
    """Skip the test where no sandbox can be built. CI has all of it, so there it fails."""
    missing = installation.missing_packages(os.environ["PATH"])
    missing += [] if SRT.exists() else ["srt (make test installs it)"]
    if sys.platform != "linux":
        pytest.skip("these sandboxes have only been tried on Linux")
    if not missing and (refusal := refusal_of_namespaces()):
        missing = [f"user namespaces, which this system refuses: {refusal}"]
    if missing:
        give_up = pytest.fail if os.environ.get("REQUIRE_SANDBOX") else pytest.skip
        give_up(f"a sandbox needs {', '.join(missing)}")


@functools.cache
def refusal_of_namespaces():
    probe = "bwrap --unshare-user --unshare-net --unshare-pid --ro-bind / / --proc /proc true"
    done = subprocess.run(probe.split(), capture_output=True, text=True, timeout=30)
    return (done.stderr.strip() or "bwrap failed") if done.returncode else None


def put_runtime_on_path(gateway):
    require_runtime()
    folder = gateway.root / "runtime"
    with contextlib.suppress(FileExistsError):
        folder.mkdir()
        (folder / "srt").symlink_to(SRT)
        (folder / "node").symlink_to(shutil.which("node"))
        gateway.env["PATH"] += f":{folder}"


def confine(gateway, **table):
    """Have the agent "main" work unasked in a sandbox, from the next `start` or `save`."""
    put_runtime_on_path(gateway)
    gateway.agent |= {"confine": table or True, "permissions": "bypass"}


async def use(model, chat, tool):
    """Have the agent call a tool, and return what the model was told."""
    number = next(_serial)
    cue, done = f"errand-{number:04}", f"finished-{number:04}"
    model.script(cue, tool, Say(done))
    chat.say(cue)
    await chat.sees(done)
    return "\n".join(model.calls_for(cue)[-1].tool_results)


async def run_script(gateway, chat, script, folder=None):
    """Have the agent run it from a file, so that no rule of the agent's own refuses it."""
    file = (folder or gateway.workspace) / f"script-{next(_serial)}.sh"
    file.write_text(f"exec 2>&1\n{script}\necho script-ended\n")
    output = await use(gateway.model, chat, bash(f"sh {file.name}"))
    assert "script-ended" in output
    return output


def sandboxes(gateway):
    """The runtime's own process for each sandbox that runs."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            argv = process.cmdline()
            if "--settings" in argv and any(str(gateway.state_dir) in word for word in argv):
                found.append(process)
    return found


def confine_codex(gateway):
    """Codex on the scripted model, in its own home. With a relay named, OpenAI's hosts are shut."""
    use_codex(gateway)
    confine(gateway)
    home = confined.home(gateway.state_dir, "main")
    key = gateway.model.codex_env(home)["SCRIPTED_MODEL_KEY"]
    # As in a new home, nothing in the file keeps Codex from trying other addresses.
    file = home / ".codex" / "config.toml"
    settings = tomlkit.parse(file.read_text())
    file.write_text(tomlkit.dumps({k: v for k, v in settings.items() if k.startswith("model")}))
    gateway.agent["env"] = {"OPENAI_BASE_URL": gateway.model.url, "SCRIPTED_MODEL_KEY": key}
