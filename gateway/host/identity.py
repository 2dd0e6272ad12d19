"""Which host this is."""

import hashlib
from contextlib import suppress
from functools import cache
from pathlib import Path

PROTOCOL = 1
#: The directory from which `python -m gateway.host` runs this very package.
PACKAGE_ROOT = Path(__file__).parents[2]
#: All that a host imports of this package. A change to any of it makes a running host outdated.
_SOURCES = ("host/**/*.py", "base/backoff.py")


@cache
def build_id() -> str:
    """Return a hash of the source that a host runs, as it was when first asked."""
    return _hash_sources()


def source_build() -> str | None:
    """Return the build that is on disk now, or None if it is gone or unreadable. Blocks."""
    with suppress(OSError):
        if Path(__file__).exists():
            return _hash_sources()
    return None


def _hash_sources() -> str:
    package = Path(__file__).parents[1]
    digest = hashlib.sha256()
    for source in sorted(path for pattern in _SOURCES for path in package.glob(pattern)):
        name = source.relative_to(package).as_posix()
        digest.update(b"%s\0%s\0" % (name.encode(), source.read_bytes()))
    return digest.hexdigest()[:16]
