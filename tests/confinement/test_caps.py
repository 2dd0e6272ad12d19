"""Caps on memory and processes. The rlimits are real, and a stand-in plays systemd."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import gateway_confine
from gateway.api import SandboxSpec
from gateway_confine.runtime import Srt
from tests.support.confinement import SRT, confine, require_runtime, run_script

#: Like `systemd-run --scope`, it replaces itself with the command. Its cgroup is a plain folder.
SYSTEMD_RUN = """\
import json, os, pathlib, sys
here = pathlib.Path(sys.argv[0]).parent
system = json.loads((here / "system.json").read_text())
if sys.argv[1] == "--version":
    print(f"systemd {system['version']} (1.2-3)")
    sys.exit()
if not system["running"] or "XDG_RUNTIME_DIR" not in os.environ:
    sys.exit("Failed to connect to bus")
end = sys.argv.index("--")
(here / "options").write_text(" ".join(sys.argv[1:end]))
own = pathlib.Path("/proc/self/cgroup").read_text().partition("0::")[2].partition("\\n")[0]
(cgroup := here / f"cgroup{own}").mkdir(parents=True, exist_ok=True)
for name, value in system["files"].items():
    (cgroup / name).write_text(value)
argv = [word.replace("/sys/fs/cgroup", f"{here}/cgroup") for word in sys.argv[end + 1 :]]
os.execvp(argv[0], argv)
"""
#: Tries for 40 processes and for 300 MB, and tells what it got.
GREEDY = """\
import json, mmap, os, subprocess, sys
children = []
try:
    while len(children) < 40:
        children.append(subprocess.Popen(["sleep", "60"]))
except BlockingIOError:
    pass
try:
    memory = bool(mmap.mmap(-1, 300 << 20, mmap.MAP_PRIVATE))
except OSError:
    memory = False
got = {"processes": len(children), "memory": memory, "stdin": sys.stdin.read()}
print(json.dumps(got | {"variables": list(os.environ)}))
"""
BOTH = {"memory.max": "209715200\n", "pids.max": "20\n"}
SMALL = {"memory": 200 << 20, "processes": 20}


@pytest.fixture
def wrap(tmp_path):
    require_runtime()
    (programs := tmp_path / "bin").mkdir()
    (programs / "srt").symlink_to(SRT)
    (programs / "systemd-run").write_text(f"#!{sys.executable} -IS\n{SYSTEMD_RUN}")
    (programs / "systemd-run").chmod(0o755)

    async def wrap(scratch, *, files=None, version=252, memory=None, processes=None):
        system = {"running": files is not None, "files": files, "version": version}
        (programs / "system.json").write_text(json.dumps(system))
        spec = SandboxSpec(
            read=[Path(sys.base_prefix).resolve(), Path(gateway_confine.__file__).parent],
            **dict.fromkeys(("write", "hidden", "read_only", "network"), ()),
            links={},
            memory=memory,
            processes=processes,
            env={"PATH": f"{programs}:{os.environ['PATH']}", "HOME": str(tmp_path)},
            proxies={},
            scratch=scratch,
            state_dir=tmp_path,
        )
        return await Srt().wrap(spec, [os.path.realpath(sys.executable), "-c", GREEDY])

    return wrap


@pytest.fixture
def scratch(tmp_path_factory):
    """Short enough for the runtime's sockets."""
    return tmp_path_factory.mktemp("s")


async def outcome(command):
    options = {"env": command.env, "cwd": command.cwd, "input": "typed", "text": True}
    return json.loads(await asyncio.to_thread(subprocess.check_output, command.argv, **options))


async def test_without_systemd_the_rlimits_hold_or_the_chat_is_told(wrap, scratch):
    command = await wrap(scratch, **SMALL)
    got = await outcome(command)
    assert not got["memory"]
    assert "but their sum is not" in command.warnings[0]
    if os.getuid():
        assert 5 < got["processes"] < 20
        assert (len(command.warnings), command.caps[1].level) == (1, "ok")
    else:
        assert got["processes"] == 40
        assert "processes are not capped. Root is exempt" in command.warnings[1]


async def test_a_cap_that_nobody_asked_for_is_missed_only_by_the_doctor(wrap, scratch):
    command = await wrap(scratch)
    assert not command.warnings
    assert "memory is not capped" in command.caps[0].text
    assert [cap.level for cap in command.caps] == ["warning", "ok" if os.getuid() else "warning"]
    assert "RLIMIT_DATA" not in str(command.argv)


async def test_a_scope_takes_the_place_of_the_rlimits(wrap, scratch, tmp_path):
    command = await wrap(scratch, files=BOTH, **SMALL)
    assert (command.warnings, [cap.level for cap in command.caps]) == ([], ["ok", "ok"])
    (options := tmp_path / "bin" / "options").unlink()  # The probe's.
    got = await outcome(command)
    asked = ("--scope", "MemoryMax=209715200", "MemorySwapMax=0", "TasksMax=20")
    assert all(each in options.read_text() for each in asked)
    assert (got["processes"], got["memory"], got["stdin"]) == (40, True, "typed")
    assert "XDG_RUNTIME_DIR" not in got["variables"]


@pytest.mark.parametrize("files", [{"pids.max": "20\n"}, BOTH | {"memory.max": "max\n"}])
async def test_a_cap_that_systemd_takes_and_the_kernel_lacks_does_not_count(wrap, scratch, files):
    command = await wrap(scratch, files=files, **SMALL)
    assert [cap.level for cap in command.caps] == ["warning", "ok"]
    assert "RLIMIT_DATA" in str(command.argv)


@pytest.mark.parametrize("version", [252, 254])
async def test_systemd_gets_defaults_and_only_options_that_it_knows(wrap, scratch, version):
    words = " ".join((await wrap(scratch, files=BOTH, version=version)).argv)
    assert "TasksMax=8192" in words
    for option in ("OOMPolicy=continue", "--expand-environment=no"):
        assert (option in words) == (version == 254)


async def test_an_agent_works_under_a_cap_and_the_chat_hears_how_far_it_holds(gateway, chat):
    confine(gateway, memory="2G")
    (absent := gateway.root / "runtime" / "systemd-run").write_text("#!/bin/sh\nexit 1\n")
    absent.chmod(0o755)
    gateway.env["PATH"] = f"{absent.parent}:{gateway.env['PATH']}"
    await gateway.start()
    assert str(2 << 20) in await run_script(gateway, chat, "ulimit -d")
    await chat.sees("but their sum is not")
