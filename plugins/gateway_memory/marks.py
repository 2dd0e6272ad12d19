"""Which notes a clean-up has marked as stale. docs/retrieval-log.md describes the file."""

import json
import logging
from pathlib import Path

from gateway_memory.notes import is_name

log = logging.getLogger(__name__)

FILE = ".stale.json"


def load(folder: Path) -> dict[str, int]:
    """For each marked note, when it was last modified. The mark holds while that stays so."""
    try:
        marks = json.loads((folder / FILE).read_bytes())
        return {name: int(ns) for name, ns in marks.items() if is_name(name) and abs(ns) < 2**63}
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, TypeError, AttributeError) as error:
        log.warning("ignoring %s: %s", folder / FILE, error)
        return {}
