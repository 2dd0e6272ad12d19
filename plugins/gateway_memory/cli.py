"""`gateway memory`."""

import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from gateway.api import Operator
from gateway_memory.consolidation.cli import apply, changes, consolidate, undo
from gateway_memory.notes import not_utf8
from gateway_memory.printing import json_option, print_result

if TYPE_CHECKING:
    from gateway_memory.operations import EntryJson

_INDEXING_TIMEOUT = 600


def _options(*corpora: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """What most subcommands take. The first corpus is the default."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        command = json_option(click.pass_obj(command))
        choice = click.Choice(corpora)
        command = click.option("--corpus", type=choice, default=corpora[0], show_default=True)(
            command
        )
        return click.option("--agent", help="Whose notes. Not needed with one agent.")(command)

    return decorate


_limit = click.option("--limit", type=click.IntRange(1, 1000), default=20, show_default=True)
_reading = _options("all", "personal", "shared")
_writing = _options("personal", "shared")


@click.group(commands=[consolidate, changes, apply, undo])
def memory() -> None:
    """Search, read and change the agents' notes."""


@memory.command("list")
@_limit
@_reading
def latest(operator: Operator, as_json: bool, **params: object) -> None:
    """List the notes that were changed last."""
    entries = operator.call("memory.list", params, timeout=_INDEXING_TIMEOUT)
    print_result(entries, as_json, _lines(entries) or "There are no notes.")


@memory.command()
@click.argument("words", nargs=-1, required=True)
@_limit
@_reading
def search(operator: Operator, as_json: bool, words: tuple[str, ...], **params: object) -> None:
    """Find notes by a question or a few words."""
    params["query"] = " ".join(words)
    entries = operator.call("memory.search", params, timeout=_INDEXING_TIMEOUT)
    print_result(entries, as_json, _lines(entries) or "No note matches.")


@memory.command()
@click.argument("name")
@_reading
def show(operator: Operator, as_json: bool, **params: object) -> None:
    """Print a note."""
    note = operator.call("memory.get", params)
    print_result(note, as_json, note["text"].replace("\r\n", "\n").removesuffix("\n"))


@memory.command()
@click.argument("name")
@click.argument("text")
@_writing
def write(operator: Operator, as_json: bool, text: str, **params: object) -> None:
    """Save a note, replacing any of that name. A TEXT of - is read from stdin."""
    params["text"] = _decoded(sys.stdin.buffer.read(2**19) if text == "-" else os.fsencode(text))
    note = operator.call("memory.write", params)
    print_result(note, as_json, f"Saved {note['name']} ({note['corpus']}).")


@memory.command()
@click.argument("name")
@_writing
def delete(operator: Operator, as_json: bool, **params: object) -> None:
    """Delete a note."""
    note = operator.call("memory.delete", params)
    print_result(note, as_json, f"Deleted {note['name']} ({note['corpus']}).")


@memory.command()
@json_option
@click.pass_obj
def reindex(operator: Operator, as_json: bool) -> None:
    """Rebuild the search index from the files. Fails if one of them cannot be read."""
    result = operator.call("memory.reindex", {}, timeout=_INDEXING_TIMEOUT)
    failures = [f"Could not read {path}: {why}" for path, why in result["unreadable"].items()]
    print_result(result, as_json, "\n".join([f"Notes indexed: {result['notes']}.", *failures]))
    if failures:
        sys.exit(1)


def _decoded(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise click.ClickException(f"Nothing was saved: {not_utf8(error)}.") from None


def _lines(entries: "list[EntryJson]") -> str:
    return "\n".join(
        f"{e['name']} ({e['corpus']}{', stale' if e['stale'] else ''}): {e['excerpt']}"
        for e in entries
    )
