"""Making a confined agent's home."""

import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

_GIT_TIMEOUT = 5.0


def create(home: Path, env: Mapping[str, str]) -> None:
    """It appears whole, since nothing outside may write to it once the agent can. Blocks."""
    if home.exists():
        return
    home.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(dir=home.parent))
    with suppress(OSError, subprocess.TimeoutExpired):
        _copy_git_identity(draft / ".gitconfig", env)
    try:
        draft.rename(home)
    except OSError:
        shutil.rmtree(draft)
        if not home.exists():  # Otherwise another sandbox was quicker.
            raise


def _copy_git_identity(target: Path, env: Mapping[str, str]) -> None:
    """Without a name git refuses to commit. The account's other settings may hold credentials."""

    def git_config(*arguments: str) -> str:
        argv = ["git", "config", *arguments]
        return subprocess.run(
            argv,
            cwd="/",
            env=env,
            capture_output=True,
            text=True,
            timeout=_GIT_TIMEOUT,
            check=False,
        ).stdout.strip()

    for key in ("user.name", "user.email"):
        if value := git_config("--includes", "--get", key):
            git_config("--file", str(target), "--", key, value)
