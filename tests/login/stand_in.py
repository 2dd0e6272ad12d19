"""Stands in for `claude auth login` and `codex login --device-auth`. It reaches no network.

Signing in makes the file `~/signed-in`. Unlike the real commands, it repeats every code that it is
given and starts a process of its own, since the gateway must cope with both.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

STATE = "c3RhdGUtb2YtdGhlLWxpbms_Zx81"
LINK = f"https://sign-in.example/authorize?code=true&response_type=code&state={STATE}"
CODE = f"Qm7xT2vLp9RkW4zNc8HdY3sJf6GbA1uE#{STATE}"
DEVICE_CODE = "K7QD-93XWP"


def with_pasted_code() -> int:
    print(f"Opening browser to sign in…\nvisit: \x1b]8;;{LINK}\x07{LINK}\x1b]8;;\x07")
    print("Paste code here if prompted > ", end="", flush=True)
    for line in sys.stdin:
        if "#" not in line:
            print(f"Invalid code '{line.strip()}'. Copy all of it.", file=sys.stderr, flush=True)
        elif line.strip() == CODE:
            print(f"Login successful with {line}")
            return 0
        else:
            print(f"Login failed: status code 400 for {line[:20]}…", file=sys.stderr)
            return 1
    return 1


def with_device_code() -> int:
    print("1. Open this link\n   \x1b[94mhttps://sign-in.example/device\x1b[0m\n")
    print(f"2. Enter this one-time code\n   \x1b[94m{DEVICE_CODE}\x1b[0m", flush=True)
    while not (Path.home() / "approved").exists():
        time.sleep(0.05)
    return 0


if __name__ == "__main__":
    subprocess.Popen(["sleep", "654"], start_new_session=True)
    code = with_device_code() if "--device-auth" in sys.argv else with_pasted_code()
    if code == 0:
        (Path.home() / "signed-in").write_text(os.environ.get("ACCOUNT", ""))
    sys.exit(code)
