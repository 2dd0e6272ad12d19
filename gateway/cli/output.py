"""Printing for people and for programs. Whatever came from a chat or an agent stays text."""

import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import click

from gateway.base.printable import printable

if TYPE_CHECKING:
    from gateway.contract.checks import Finding

_MARKS = {"ok": ("✓", "green"), "warning": ("!", "yellow"), "error": ("✗", "red")}

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def print_json(data: Any) -> None:
    click.echo(json.dumps(data, indent=2, default=str))


def say(text: str, colour: str | None = None, *, err: bool = False) -> None:
    click.secho(printable(text), fg=colour, err=err)


def print_finding(finding: "Finding", *, err: bool = False) -> None:
    mark, colour = _MARKS[finding.level]
    click.echo(f"{click.style(mark, fg=colour)} {printable(finding.text)}", err=err)
    if finding.fix:
        say(f"  Fix: {finding.fix}", colour, err=err)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    grid = Table(*(Column(h, overflow="fold") for h in headings), box=None, pad_edge=False)
    for row in rows:
        grid.add_row(*(Text(printable("" if cell is None else str(cell))) for cell in row))
    console = Console()
    console.width = max(console.width, 200)  # An id that its column has folded cannot be copied.
    console.print(grid if grid.row_count else Text(empty))
