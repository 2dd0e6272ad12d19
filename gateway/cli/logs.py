"""`gateway logs`."""

import contextlib
import json
import os
import re
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import click

from gateway.cli.operator import Operator
from gateway.cli.output import say
from gateway.config import places

_GATEWAY_LINE = re.compile(
    r"(?P<time>\d{4}-\S+ \S+) (?P<level>[A-Z]+) (?P<logger>\S+): (?P<text>.*)"
)
_HOST_LINE = re.compile(r"(?P<time>\d{4}-\S+ \S+) (?P<logger>\S+) (?P<level>[A-Z]+) (?P<text>.*)")
_COLOURS = {"WARNING": "yellow", "ERROR": "red", "CRITICAL": "red"}


@click.command()
@click.option("-f", "--follow", is_flag=True, help="Keep printing new lines.")
@click.option("-n", "--lines", type=click.IntRange(0), default=100, help="How many, from the end.")
@click.option("--host", "of_host", is_flag=True, help="The host's log instead.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object for each line.")
@click.pass_obj
def logs(operator: Operator, follow: bool, lines: int, of_host: bool, as_json: bool) -> None:
    """Show the log."""
    state_dir = operator.state_dir
    file = state_dir / "host" / "host.log" if of_host else places.log_file(state_dir)
    if not file.exists():
        raise click.ClickException(f"There is no log yet at {file}.")
    with contextlib.suppress(KeyboardInterrupt):
        for line in _tail(file, lines, follow):
            fields = {"time": None, "level": None, "logger": None, "text": line}
            if match := (_HOST_LINE if of_host else _GATEWAY_LINE).fullmatch(line):
                fields |= match.groupdict()
            if as_json:
                click.echo(json.dumps(fields))
            else:
                say(line, _COLOURS.get(fields["level"] or ""))


def _tail(file: Path, count: int | None, follow: bool) -> Iterator[str]:
    while True:
        with file.open(errors="replace") as stream:
            inode = os.fstat(stream.fileno()).st_ino
            yield from (line.rstrip("\n") for line in deque(stream, count))
            if not follow:
                return
            rotated = False
            while not rotated:
                time.sleep(0.2)
                with contextlib.suppress(FileNotFoundError):
                    rotated = file.stat().st_ino != inode
                yield from (line.rstrip("\n") for line in stream)
        count = None
