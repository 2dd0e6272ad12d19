"""`python -m gateway.host STATE_DIR`"""

import argparse
import asyncio
import dataclasses
import logging
import os
import sys
from contextlib import suppress
from pathlib import Path

from gateway.host import ownership, paths
from gateway.host.descriptors import raise_descriptor_limit
from gateway.host.endpoint import Endpoint, InheritedEndpoint, OwnEndpoint
from gateway.host.host import Host
from gateway.host.identity import build_id
from gateway.host.limits import Limits
from gateway.host.tree import leave_tree

log = logging.getLogger("gateway.host")


def main() -> int:
    options = vars(_parser().parse_args())
    state_dir, detach, sandboxed = map(options.pop, ("state_dir", "detach", "sandboxed"))
    logging.basicConfig(
        level=logging.INFO, format="%(asctime)s host[%(process)d] %(levelname)s %(message)s"
    )
    if not sandboxed:
        leave_tree()
    build_id()  # Now, while the files on disk are still the ones that were imported.
    raise_descriptor_limit()
    try:
        state_dir = paths.host_dir(state_dir).parent
        if ownership.take_lock(state_dir) is None:
            log.info("%s already has a host", state_dir)
            return ownership.ALREADY_RUNNING
        endpoint = InheritedEndpoint() if sandboxed else OwnEndpoint(state_dir)
    except OSError as error:
        log.error("cannot serve %s: %s", state_dir, error)
        return 1
    os.chdir("/")
    if detach and os.fork():
        os._exit(0)
    return 0 if asyncio.run(_serve(state_dir, endpoint, Limits(**options), sandboxed)) else 1


async def _serve(state_dir: Path, endpoint: Endpoint, limits: Limits, sandboxed: bool) -> bool:
    return await Host(state_dir, endpoint, limits, sandboxed=sandboxed).run()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m gateway.host", description="Own the gateway's child processes."
    )
    parser.add_argument("state_dir", type=Path)
    parser.add_argument("--detach", action="store_true", help="fork once the socket is bound")
    parser.add_argument(
        "--sandboxed", action="store_true", help="serve the socket on stdin, from inside a sandbox"
    )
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
