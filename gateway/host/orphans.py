"""The processes that a dead host has left behind."""

import asyncio
from collections.abc import Iterable
from pathlib import Path

from gateway.host import registry
from gateway.host.records import Record
from gateway.host.tree import ProcessScanner, Tree

ORPHAN_GRACE = 0.5


async def find_orphans(
    scopes: Iterable[str], records: Iterable[Record], scanner: ProcessScanner
) -> dict[str, Tree]:
    """Return trees by marker. The caller holds the lock, and has started no child yet.

    Every marker begins with a scope: its state directory's fingerprint. That finds trees without
    a readable record, and keeps a copy of the directory away from the original's processes.
    """
    snapshot = await scanner.snapshot()
    roots = dict.fromkeys([*(snapshot.by_marker if snapshot else ()), *scanner.seen])
    for record in records:
        if record.exit is None or record.exit.survivors:
            roots[record.marker] = record.find_root()
    prefixes = tuple(scopes)
    return {
        marker: Tree(scanner, marker, root)
        for marker, root in roots.items()
        if marker.startswith(prefixes)
    }


async def end_trees(trees: Iterable[Tree]) -> list[int]:
    """End orphaned trees side by side, and return the pids that survive."""
    outcomes = await asyncio.gather(*(tree.end(ORPHAN_GRACE) for tree in trees))
    return sorted(pid for survivors in outcomes for pid in survivors)


async def prune_registry(state_dir: Path, scanner: ProcessScanner) -> None:
    """Delete the entries of dead processes, but for those whose scope still finds a tree.

    Another state directory's entries stay: from a container, its trees would all seem to be gone.
    """
    dead = await asyncio.to_thread(lambda: [e for e in registry.entries(state_dir) if not e.live])
    if dead and (snapshot := await scanner.snapshot()):
        markers = " ".join(snapshot.by_marker)
        await asyncio.to_thread(registry.delete, [e for e in dead if e.scope not in markers])
