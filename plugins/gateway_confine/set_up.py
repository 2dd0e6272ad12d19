"""Installing the pinned runtime with npm. All of it blocks."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from gateway.api import Finding, shorten
from gateway_confine import checks, installation
from gateway_confine.installation import PACKAGE, VERSION

_TIMEOUT = 300.0
_NPM_OPTIONS = (
    *("--ignore-scripts", "--no-package-lock", "--no-save", "--global=false", "--bin-links"),
    *("--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error", "--fetch-retries=1"),
)


def set_up(state_dir: Path) -> list[Finding]:
    """Install it unless it is there, and say what else is missing."""
    search = os.environ.get("PATH", os.defpath)
    folder = installation.folder(state_dir)
    if _is_installed(state_dir):
        there = Finding("ok", f"The sandbox runtime {VERSION} is already in {folder}.")
        return [there, *checks.system(search)]
    lacking = list(checks.system(search, with_npm=True))
    if not (shutil.which("node", path=search) and (npm := shutil.which("npm", path=search))):
        fix = "Install those, then run `gateway confine setup`."
        return [*lacking, Finding("error", "The sandbox runtime needs Node and npm first.", fix)]
    if why := _install(npm, state_dir):
        fix = "See that npm reaches its registry, then run `gateway confine setup` again."
        return [Finding("error", f"npm could not install {PACKAGE}. {why}", fix), *lacking]
    return [Finding("ok", f"Installed the sandbox runtime {VERSION} in {folder}."), *lacking]


def _is_installed(state_dir: Path) -> bool:
    srt = installation.own(state_dir)
    return srt is not None and checks.version_of(srt) == VERSION


def _install(npm: str, state_dir: Path) -> str | None:
    """Returns why it failed. The runtime appears whole, and until then an earlier one stays."""
    folder = installation.folder(state_dir)
    state_dir.mkdir(0o700, parents=True, exist_ok=True)
    folder.mkdir(0o700, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder) as draft:
        argv = [npm, "install", f"--prefix={draft}", *_NPM_OPTIONS, f"{PACKAGE}@{VERSION}"]
        try:
            done = subprocess.run(
                argv,
                cwd=draft,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_TIMEOUT,
                check=False,
            )
        except subprocess.TimeoutExpired:
            return f"It did not finish within {_TIMEOUT:g} s."
        new, modules = Path(draft, "node_modules"), folder / "node_modules"
        if done.returncode != 0 or not (new / ".bin" / "srt").exists():
            said = done.stderr.decode(errors="replace").strip()
            return f"It said:\n{shorten(said, 1000)}" if said else "It gave no reason."
        (new / ".package-lock.json").unlink(missing_ok=True)  # It names the registry.
        if modules.exists():
            modules.rename(Path(draft, "earlier"))
        new.rename(modules)
    return None
