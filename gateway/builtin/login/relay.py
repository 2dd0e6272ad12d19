"""Stands between the host and a login command. It is sent as source, so it imports none of ours.

The host writes a launch's output to disk, and a command may repeat the code that it was given, as
in an error. So such words are masked here. The deadline holds even if the gateway is gone.

    python -c SOURCE SECONDS PROGRAM [ARGUMENT...]
"""

import os
import re
import subprocess
import sys
import threading
from contextlib import suppress
from typing import IO

_MAX_OUTPUT = 64 << 10
_TELLTALE = 6  # So many characters in a row of a code give a word away.


def masked(output: bytes, codes: list[bytes]) -> bytes:
    """Also a code that is cut short, quoted or percent-encoded."""
    pieces = {
        code[start : start + _TELLTALE]
        for code in codes
        for start in range(max(len(code) - _TELLTALE, 0) + 1)
    }
    return re.sub(
        rb"\S+", lambda word: b"(code)" if any(p in word[0] for p in pieces) else word[0], output
    )


def _pass_input(stdin: IO[bytes], codes: list[bytes]) -> None:
    with suppress(OSError):
        for line in sys.stdin.buffer:
            codes.extend(line.split())
            stdin.write(line)


def _pass_output(stdout: IO[bytes], codes: list[bytes]) -> None:
    held, total = b"", 0
    while data := stdout.read(4096):
        total += len(data)
        if total <= _MAX_OUTPUT:
            data = held + data
            # The rest of the last word may be yet to come.
            held = re.split(rb"\s", data)[-1] if codes else b""
            os.write(1, masked(data.removesuffix(held), codes))
    os.write(1, masked(held, codes))


def main(seconds: float, argv: list[str]) -> int:
    """The host ends whatever is left of the command once this returns."""
    pipe, codes = subprocess.PIPE, list[bytes]()
    try:
        child = subprocess.Popen(argv, bufsize=0, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT)
    except OSError as error:
        print(f"Cannot start {argv[0]}: {error.strerror}", flush=True)
        return 127
    output = threading.Thread(target=_pass_output, args=(child.stdout, codes))
    output.start()
    threading.Thread(target=_pass_input, args=(child.stdin, codes)).start()
    try:
        code = child.wait(seconds)
    except subprocess.TimeoutExpired:
        child.kill()
        return 124
    output.join(0.5)  # A process that the command started may keep the pipe open.
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    os._exit(main(float(sys.argv[1]), sys.argv[2:]))  # This waits for neither thread.
