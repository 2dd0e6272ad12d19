"""Clearing attachments away. It runs on any machine's host, so it imports nothing of ours."""

import shutil
from pathlib import Path


def prune(state_dir: str, before: float, budget: int) -> list[str]:
    """Keep the newest within `budget` bytes. Returns the sessions that have a folder."""
    sessions = _session_folders(state_dir)
    folders = [folder for session in sessions for folder in session.glob("*")]
    for folder in sorted(folders, key=lambda folder: folder.stat().st_mtime, reverse=True):
        budget -= sum(file.lstat().st_size for file in folder.rglob("*"))
        if budget < 0 or folder.stat().st_mtime < before:
            shutil.rmtree(folder, ignore_errors=True)
    return sorted({session.name for session in sessions})


def delete(state_dir: str, sessions: list[str]) -> None:
    for folder in _session_folders(state_dir):
        if folder.name in sessions:
            shutil.rmtree(folder, ignore_errors=True)


def _session_folders(state_dir: str) -> list[Path]:
    """A session may have several, if its agent has been confined for some of the time."""
    patterns = ("attachments/*", "confined/*/folders/*/attachments/*")
    return [folder for pattern in patterns for folder in Path(state_dir).glob(pattern)]
