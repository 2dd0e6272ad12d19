"""Which host this is."""

import hashlib
from functools import cache
from pathlib import Path

PROTOCOL = 1
#: All that a host imports of this package. A change to any of it makes a running host outdated.
_SOURCES = ("host/**/*.py", "base/backoff.py")


@cache
def build_id() -> str:
    """Return a hash of the source that a host runs, as it was when first asked."""
    package = Path(__file__).parents[1]
    digest = hashlib.sha256()
    for source in sorted(path for pattern in _SOURCES for path in package.glob(pattern)):
        name = source.relative_to(package).as_posix()
        digest.update(b"%s\0%s\0" % (name.encode(), source.read_bytes()))
    return digest.hexdigest()[:16]
