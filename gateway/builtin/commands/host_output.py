"""The limit on what `Workspace.run` returns."""

_HOST_KEEPS = 2**20


def was_cut(output: str) -> bool:
    """Whether a command may have printed more before this, since only the last MiB is kept."""
    return len(output.encode()) >= _HOST_KEEPS
