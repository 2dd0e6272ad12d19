"""Capping a sandbox's memory and processes: with a cgroup if systemd gives one, else by rlimits."""

import os
import platform
import re
import resource
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field

import psutil

from gateway.api import Finding, SandboxSpec

#: Linux counts each thread as a process, and a browser or a parallel build has hundreds.
_DEFAULT_PROCESSES = 8192
_DEFAULT_SHARE_OF_MEMORY = 0.8
_PROBE_TIMEOUT = 3.0
#: systemd takes a cap for which it has no controller, so the probe asks the kernel.
_PROBE = (
    'cd "/sys/fs/cgroup$(sed -n "s/^0:://p" /proc/self/cgroup)" && '
    'grep -l "^[0-9]" memory.max pids.max'
)
_WITHOUT_SYSTEMDS_VARIABLES = 'unset XDG_RUNTIME_DIR INVOCATION_ID; exec "$@"'
_NEEDS_SYSTEMD = "To cap the whole sandbox, run the gateway on Linux with cgroup v2 and systemd."


@dataclass
class Caps:
    """How one sandbox is capped."""

    prefix: Sequence[str] = ()  #: The words before the runtime's. Each program replaces itself.
    limits: dict[str, int] = field(default_factory=dict)  #: The rlimits to set inside, by name.
    findings: list[Finding] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def holds(self, text: str) -> None:
        self.findings.append(Finding("ok", text))

    def falls_short(self, text: str, fix: str, *, configured: bool) -> None:
        self.findings.append(Finding("warning", text, fix))
        if configured:
            self.warnings.append(f"{text} {fix}")


def choose(spec: SandboxSpec) -> Caps:
    """Blocks."""
    memory = spec.memory or int(psutil.virtual_memory().total * _DEFAULT_SHARE_OF_MEMORY)
    processes = spec.processes or _DEFAULT_PROCESSES
    prefix, in_force = _scope(spec, memory, processes)
    caps = Caps(prefix if in_force else ())
    if "memory.max" in in_force:
        caps.holds(f"Its sandbox is capped at {memory >> 20} MiB of memory.")
    else:
        _limit_memory(caps, spec.memory)
    if "pids.max" in in_force:
        caps.holds(f"Its sandbox is capped at {processes} processes and threads.")
    else:
        _limit_processes(caps, processes, configured=bool(spec.processes))
    return caps


def _scope(spec: SandboxSpec, memory: int, processes: int) -> tuple[list[str], set[str]]:
    """The words that run a command in a new cgroup, and those of its files that hold a cap."""
    if not (systemd_run := shutil.which("systemd-run", path=spec.env["PATH"])):
        return [], set()
    number = re.search(r"\d+", _output([systemd_run, "--version"], spec))
    version, uid = int(number[0]) if number else 0, os.getuid()
    properties = [f"MemoryMax={memory}", "MemorySwapMax=0", f"TasksMax={processes}"]
    if version >= 253:  # It would end the whole sandbox when one process runs out of memory.
        properties.append("OOMPolicy=continue")
    runtime_dir = os.environ.get("XDG_RUNTIME_DIR") or f"/run/user/{uid}"
    words = [
        *("/usr/bin/env", f"XDG_RUNTIME_DIR={runtime_dir}"),
        *(systemd_run, "--user" if uid else "--system"),
        *("--scope", "--quiet", "--collect", "--no-ask-password"),
        "--description=The sandbox of a confined agent",
        *(["--expand-environment=no"] if version >= 254 else []),
        *(f"--property={each}" for each in properties),
        *("--", "/bin/sh", "-c", _WITHOUT_SYSTEMDS_VARIABLES, "sh"),
    ]
    return words, set(_output([*words, "/bin/sh", "-c", _PROBE], spec).split())


def _output(argv: Sequence[str], spec: SandboxSpec) -> str:
    try:
        return subprocess.run(
            argv,
            env=spec.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_PROBE_TIMEOUT,
            check=False,
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""


def _limit_memory(caps: Caps, memory: int | None) -> None:
    """No default: the limit also counts what is only reserved, and sanitizers reserve terabytes."""
    if memory and sys.platform == "linux":
        caps.limits["RLIMIT_DATA"] = memory = _at_most_ours(resource.RLIMIT_DATA, memory)
        text = f"Each process is capped at {memory >> 20} MiB of memory, but their sum is not."
    else:
        text = "Its sandbox's memory is not capped."
    caps.falls_short(text, _NEEDS_SYSTEMD, configured=bool(memory))


def _limit_processes(caps: Caps, processes: int, *, configured: bool) -> None:
    text = "Its sandbox's processes are not capped."
    if not _counts_by_namespace():
        caps.falls_short(text, _NEEDS_SYSTEMD, configured=configured)
    elif os.getuid() == 0:
        fix = "Root is exempt from the limit: run the gateway as an ordinary user."
        caps.falls_short(text, fix, configured=configured)
    else:
        caps.limits["RLIMIT_NPROC"] = processes = _at_most_ours(resource.RLIMIT_NPROC, processes)
        caps.holds(f"Its sandbox is capped at {processes} processes and threads.")


def _counts_by_namespace() -> bool:
    """Before Linux 5.14, and on macOS, RLIMIT_NPROC counts all the processes of the account."""
    release = [int(number) for number in re.findall(r"\d+", platform.release())]
    return sys.platform == "linux" and release >= [5, 14]


def _at_most_ours(kind: int, wanted: int) -> int:
    """A hard limit cannot be raised."""
    hard = resource.getrlimit(kind)[1]
    return wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
