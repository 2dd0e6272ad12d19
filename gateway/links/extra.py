"""The libraries for a broker are optional."""

from importlib.util import find_spec

from gateway.base.version import extra_command
from gateway.links.stream import LinkError


def require_nats() -> None:
    if not (find_spec("nats") and find_spec("nkeys")):
        raise LinkError(f"a broker needs the extra `nats`. Run: {extra_command('nats')}")
