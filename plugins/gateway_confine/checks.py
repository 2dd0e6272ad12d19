"""Whether this machine can build sandboxes, and what to do if it cannot. All of it blocks."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from gateway.api import Finding, shorten
from gateway_confine import installation
from gateway_confine.installation import PACKAGE, SET_UP, VERSION

_OLDEST_NODE = (20, 11)
_TIMEOUT = 10.0
_INSTALLERS = {
    "apt-get": "apt-get install",
    "dnf": "dnf install",
    "pacman": "pacman -S",
    "zypper": "zypper install",
    "apk": "apk add",
}
_NAMESPACES = ("--unshare-user", "--unshare-pid", "--unshare-net")
_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_CONTAINER_MARKS = (Path("/.dockerenv"), Path("/run/.containerenv"))


def check(state_dir: Path, search: str) -> list[Finding]:
    findings = [_runtime(state_dir, search), *system(search)]
    if os.geteuid() == 0:
        text = "The gateway runs as root, so a confined agent can read root's files under /etc."
        findings.append(Finding("warning", text, "Run the gateway as an ordinary user."))
    return findings


def system(search: str, *, with_npm: bool = False) -> Iterator[Finding]:
    """What the system lacks."""
    missing = installation.missing_packages(search)
    if with_npm and not shutil.which("npm", path=search):
        missing = sorted([*missing, "npm"])
    if missing:
        text = f"These system packages are missing: {', '.join(missing)}."
        yield Finding("error", text, _how_to_install(missing, search))
    if node := shutil.which("node", path=search):
        yield from _node(node)
    if sys.platform == "linux" and (bwrap := shutil.which("bwrap", path=search)):
        yield from _namespaces(os.path.realpath(bwrap))


def version_of(srt: str) -> str | None:
    """From its package's own record, which needs no Node."""
    try:
        package = json.loads((Path(srt).resolve().parents[1] / "package.json").read_bytes())
        return str(package["version"]) if package["name"] == PACKAGE else None
    except (OSError, ValueError, LookupError, TypeError):
        return None


def _runtime(state_dir: Path, search: str) -> Finding:
    if not (srt := installation.own(state_dir) or shutil.which("srt", path=search)):
        return Finding("error", "The sandbox runtime is not installed.", SET_UP)
    if (version := version_of(srt)) == VERSION:
        return Finding("ok", f"The sandbox runtime {version} is at {srt}.")
    which = f"version {version}" if version else "of an unknown version"
    text = f"The sandbox runtime at {srt} is {which}, and only {VERSION} has been tested."
    return Finding("warning", text, SET_UP)


def _how_to_install(packages: Sequence[str], search: str) -> str:
    for program, words in _INSTALLERS.items():
        if shutil.which(program, path=search):
            return f"Run `{'sudo ' if os.geteuid() else ''}{words} {' '.join(packages)}`."
    if shutil.which("brew", path=search):
        formulas = dict.fromkeys("node" if p in ("nodejs", "npm") else p for p in packages)
        return f"Run `brew install {' '.join(formulas)}`."
    return "Install them with the system's package manager."


def _node(node: str) -> Iterator[Finding]:
    oldest = ".".join(map(str, _OLDEST_NODE))
    _, said = _run(node, "--version")
    found = re.match(r"v(\d+)\.(\d+)", said)
    if not found or (int(found[1]), int(found[2])) < _OLDEST_NODE:
        what = f"is {said}" if found else f"gives no version ({said})"
        text = f"{node} {what}, and the sandbox runtime needs Node {oldest} or newer."
        fix = "Install a newer one, as nodejs.org/en/download says, and put it first on the PATH."
        yield Finding("error", text, fix)


def _namespaces(bwrap: str) -> Iterator[Finding]:
    mounts = ("--ro-bind", "/", "/", "--proc", "/proc")
    worked, said = _run(bwrap, *_NAMESPACES, *mounts, "/bin/sh", "-c", ":")
    if not worked:
        text = f"This system refuses the namespaces that a sandbox is made of: {said}"
        yield Finding("error", text, _how_to_allow_namespaces(bwrap))


def _how_to_allow_namespaces(bwrap: str) -> str:
    if any(mark.exists() for mark in _CONTAINER_MARKS):
        return (
            "Start the container with `--security-opt seccomp=unconfined --security-opt "
            "apparmor=unconfined --security-opt systempaths=unconfined`. That weakens the "
            "container itself, so you may prefer to rely on it, and remove `confine`."
        )
    if _APPARMOR_SWITCH.exists() and _APPARMOR_SWITCH.read_text().strip() == "1":
        profile = f"abi <abi/4.0>, profile bwrap {bwrap} flags=(unconfined) {{ userns, }}"
        return (
            f"AppArmor restricts them. Allow them to bubblewrap: `echo '{profile}' | sudo tee "
            "/etc/apparmor.d/bwrap && sudo apparmor_parser -r /etc/apparmor.d/bwrap`."
        )
    return (
        "Allow user namespaces: with `sysctl`, `user.max_user_namespaces` must be above 0, and "
        "`kernel.unprivileged_userns_clone`, where there is one, must be 1."
    )


def _run(*argv: str) -> tuple[bool, str]:
    """Whether it succeeded, and its last line."""
    try:
        done = subprocess.run(
            argv,
            cwd="/",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIMEOUT,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return False, str(error)
    said = (done.stdout or done.stderr).decode(errors="replace").strip()
    return done.returncode == 0, shorten(said.rpartition("\n")[2], 300)
