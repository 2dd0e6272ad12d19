"""Stands in for `systemctl`, `loginctl` and `launchctl`, under those names.

It starts what the files say, in as bare an environment as a service gets, and keeps a log of its
calls. Like the real ones under these files, it signals only the process that it started.
"""

import contextlib
import os
import plistlib
import re
import shlex
import subprocess
import sys
from pathlib import Path

import psutil

HOME = Path.home()
PID, UNITS = HOME / "service.pid", HOME / ".config/systemd/user"


def start(argv, variables):
    env = {k: v for k, v in os.environ.items() if k in ("HOME", "TMPDIR") or "SCRATCH_" in k}
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    process = subprocess.Popen(argv, env=env | variables, cwd=HOME, start_new_session=True, **quiet)
    PID.write_text(str(process.pid))


def stop():
    with contextlib.suppress(FileNotFoundError, psutil.NoSuchProcess):
        process = psutil.Process(int(PID.read_text()))
        PID.unlink()
        process.terminate()
        while process.status() != psutil.STATUS_ZOMBIE:
            with contextlib.suppress(psutil.TimeoutExpired):
                process.wait(0.05)


def setting(unit, name):
    return shlex.split(re.search(f"(?m)^{name}=(.*)", (UNITS / unit).read_text())[1])


def main(*words):
    with (HOME / "service.calls").open("a") as log:
        print(*words, file=log)
    match words:
        case ["systemctl", "--user", "restart", unit]:
            stop()
            start(setting(unit, "ExecStart"), dict([setting(unit, "Environment")[0].split("=", 1)]))
        case ["launchctl", "bootstrap", _, file]:
            job = plistlib.loads(Path(file).read_bytes())
            start(job["ProgramArguments"], job["EnvironmentVariables"])
        case ["systemctl", "--user", "stop", *_] | ["launchctl", "bootout", _]:
            stop()
        case ["systemctl", "--user", "is-enabled", _]:
            print("enabled")
        case ["launchctl", "print", _]:
            sys.exit(not PID.exists())
        case ["loginctl", *_]:
            print("Linger=no")


if __name__ == "__main__":
    main(*sys.argv[1:])
