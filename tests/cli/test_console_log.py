"""The log, as `gateway run` prints it."""

import subprocess
import sys

LOGS = """
import logging, pathlib, sys
from gateway.base.logs import logging_to
from gateway.base.redaction import Redactor
with logging_to(pathlib.Path(sys.argv[1]), Redactor(), console_level=logging.INFO):
    logging.warning("it cannot be reached: %s", sys.argv[2])
"""


def test_a_machines_words_cannot_drive_the_terminal(tmp_path):
    """In a process of its own, since logging is set up for a whole process."""
    argv = [sys.executable, "-X", "utf8", "-c", LOGS, tmp_path / "log", "\x1b]0;title\x07\nmore"]
    printed = subprocess.run(argv, capture_output=True, check=True).stderr.decode()
    assert printed.endswith("reached: \ufffd]0;title\ufffd\nmore\n")
