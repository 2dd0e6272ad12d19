"""Which host this is."""

import hashlib
from functools import cache
from pathlib import Path

PROTOCOL = 1


@cache
def build_id() -> str:
    """Return a hash of the source that a host runs, as it was when first asked."""
    package = Path(__file__).parent
    digest = hashlib.sha256()
    for source in sorted(package.rglob("*.py")):
        name = source.relative_to(package).as_posix()
        digest.update(b"%s\0%s\0" % (name.encode(), source.read_bytes()))
    return digest.hexdigest()[:16]
