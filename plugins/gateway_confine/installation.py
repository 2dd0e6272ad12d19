"""Where the runtime is, and what it needs of the system."""

import shutil
import sys
from pathlib import Path

from gateway.api import LaunchError

PACKAGE, VERSION = "@anthropic-ai/sandbox-runtime", "0.0.78"
SET_UP = "Run `gateway confine setup`."
#: Each program that the runtime starts, and the Debian package that has it.
_PROGRAMS = {"node": "nodejs", "rg": "ripgrep"}
_LINUX_PROGRAMS = {"bwrap": "bubblewrap", "socat": "socat"}


def folder(state_dir: Path) -> Path:
    """Where `gateway confine setup` installs it. No sandbox can write there."""
    return state_dir / "sandbox-runtime"


def own(state_dir: Path) -> str | None:
    """The path of the `srt` that was set up. Blocks."""
    return shutil.which("srt", path=folder(state_dir) / "node_modules" / ".bin")


def missing_packages(search: str) -> list[str]:
    wanted = _PROGRAMS | (_LINUX_PROGRAMS if sys.platform == "linux" else {})
    return sorted(
        name for program, name in wanted.items() if not shutil.which(program, path=search)
    )


def find(state_dir: Path, search: str) -> str:
    """The path of `srt`: the one that was set up, or else one on this PATH. Blocks."""
    if not (srt := own(state_dir) or shutil.which("srt", path=search)):
        raise LaunchError(f"the sandbox runtime is not installed. {SET_UP}")
    if missing := missing_packages(search):
        raise LaunchError(f"these system packages are missing: {', '.join(missing)}. {SET_UP}")
    return srt
