"""Logging: redacted, bounded on disk, and written from a thread of its own."""

import contextlib
import logging
import queue
from collections.abc import Iterator
from logging.handlers import QueueHandler, QueueListener, RotatingFileHandler
from pathlib import Path

from gateway.base.printable import printable
from gateway.base.redaction import Redactor

_FILE_BYTES = 10 * 2**20
_FILES_KEPT = 3


class _Redacting(QueueHandler):
    def __init__(self, records: "queue.Queue[logging.LogRecord]", redact: Redactor) -> None:
        super().__init__(records)
        self._redact = redact
        self.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))

    def format(self, record: logging.LogRecord) -> str:
        return printable(self._redact(super().format(record)))

    def enqueue(self, record: logging.LogRecord) -> None:
        with contextlib.suppress(queue.Full):
            super().enqueue(record)


@contextlib.contextmanager
def logging_to(file: Path, redact: Redactor, *, console_level: int) -> Iterator[None]:
    file.parent.mkdir(0o700, parents=True, exist_ok=True)
    console = logging.StreamHandler()
    console.setLevel(console_level)
    disk = RotatingFileHandler(file, "a", _FILE_BYTES, _FILES_KEPT, "utf-8", errors="replace")
    records: queue.Queue[logging.LogRecord] = queue.Queue(10_000)
    listener = QueueListener(records, console, disk, respect_handler_level=True)
    logging.raiseExceptions = False  # A full disk must not print unredacted records instead.
    logging.basicConfig(level=logging.WARNING, handlers=[_Redacting(records, redact)], force=True)
    logging.getLogger("gateway").setLevel(logging.INFO)
    logging.captureWarnings(True)
    listener.start()
    try:
        yield
    finally:
        with contextlib.suppress(queue.Full):
            listener.stop()
        with contextlib.suppress(OSError):  # A full disk must not keep a restart from going on.
            disk.close()
