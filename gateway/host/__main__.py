"""`python -m gateway.host STATE_DIR`"""

import argparse
import asyncio
import dataclasses
import logging
import os
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from gateway.host import ownership, paths, registry
from gateway.host.descriptors import raise_descriptor_limit
from gateway.host.endpoint import InheritedEndpoint, OwnEndpoint
from gateway.host.handover import Handover
from gateway.host.host import Host
from gateway.host.identity import build_id
from gateway.host.limits import Limits
from gateway.host.tree import leave_tree
from gateway.host.upgrade import receive_handover

log = logging.getLogger("gateway.host")


def main() -> int:
    options = _parser().parse_args()
    logging.basicConfig(
        level=logging.INFO, format="%(asctime)s host[%(process)d] %(levelname)s %(message)s"
    )
    build_id()  # Now, while the files on disk are still the ones that were imported.
    raise_descriptor_limit()
    if options.trial:
        return _trial(options)
    return _start(options) if options.handover is None else _resume(options)


def _start(options: argparse.Namespace) -> int:
    state_dir = options.state_dir
    if not options.sandboxed:
        leave_tree()
    try:
        state_dir = paths.host_dir(state_dir).parent
        if (lock := ownership.take_lock(state_dir)) is None:
            log.info("%s already has a host", state_dir)
            return ownership.ALREADY_RUNNING
        endpoint = InheritedEndpoint() if options.sandboxed else OwnEndpoint(state_dir)
    except OSError as error:
        log.error("cannot serve %s: %s", state_dir, error)
        return 1
    if options.detach and os.fork():
        os._exit(0)
    limits = Limits(**{f.name: getattr(options, f.name) for f in dataclasses.fields(Limits)})
    return _serve(partial(Host, state_dir, endpoint, limits, [lock], sandboxed=options.sandboxed))


def _resume(options: argparse.Namespace) -> int:
    """Go on as the host that has just executed this code."""
    state_dir, sandboxed = options.state_dir, options.sandboxed
    handover = receive_handover(options.handover)
    endpoint = InheritedEndpoint() if sandboxed else OwnEndpoint(state_dir, handover.endpoint)
    host = partial(
        Host, state_dir, endpoint, handover.limits, [*handover.locks], sandboxed=sandboxed
    )
    return _serve(host, handover)


def _trial(options: argparse.Namespace) -> int:
    """Show a running host that this code reads its handover, and can start and stop a host."""
    limits = dataclasses.replace(Handover.decode(sys.stdin.buffer.read()).limits, idle_exit=0.001)
    print(build_id())
    ours, theirs = socket.socketpair()  # A sandbox may forbid a socket that listens.
    with ours, theirs, TemporaryDirectory(dir=paths.host_dir(options.state_dir)) as scratch:
        try:
            endpoint = InheritedEndpoint(ours.fileno())
            return _serve(partial(Host, Path(scratch), endpoint, limits, []))
        finally:  # No later host of this folder will prune the registry.
            for entry in registry.entries(Path(scratch)):
                entry.path.unlink()


def _serve(make_host: Callable[[], Host], handover: Handover | None = None) -> int:
    async def run() -> bool:
        return await make_host().run(handover)

    os.chdir("/")
    return 0 if asyncio.run(run()) else 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m gateway.host", description="Own the gateway's child processes."
    )
    parser.add_argument("state_dir", type=Path)
    parser.add_argument("--detach", action="store_true", help="fork once the socket is bound")
    parser.add_argument(
        "--sandboxed", action="store_true", help="serve the socket on stdin, from inside a sandbox"
    )
    # An earlier release passes these two when it upgrades, so they stay as they are.
    parser.add_argument("--trial", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--handover", type=int, help=argparse.SUPPRESS)
    for limit in dataclasses.fields(Limits):
        parser.add_argument(
            f"--{limit.name.replace('_', '-')}",
            type=_non_negative,
            default=limit.default,
            metavar="N",
            help=f"{limit.metadata['help']} (default: %(default)s)",
        )
    return parser


def _non_negative(text: str) -> float:
    with suppress(ValueError):
        if 0 <= (value := float(text)) < float("inf"):
            return value
    raise argparse.ArgumentTypeError(f"{text!r} is not a non-negative number")


if __name__ == "__main__":
    sys.exit(main())
