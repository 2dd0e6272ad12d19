"""Following symbolic links. This runs on the host, so it imports only the standard library."""

import os


def spellings(paths: list[str]) -> dict[str, list[str]]:
    """Each path as it is written and with its links followed, whether or not it exists yet."""
    return {path: [os.path.normpath(path), os.path.realpath(path)] for path in paths}
