"""The libraries for a broker are optional."""

import sys
from importlib.util import find_spec

from gateway.links.stream import LinkError


def require_nats() -> None:
    if not (find_spec("nats") and find_spec("nkeys")):
        raise LinkError(
            "a broker needs the extra `nats`. In the gateway's source folder, run: "
            f"{sys.executable} -m pip install -e '.[nats]'"
        )
