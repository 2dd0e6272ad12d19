"""A sandbox in the terms of srt's settings file."""

import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from gateway.api import LaunchError, SandboxSpec
from gateway_confine import as_root

_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc"),
    *("/nix/store", "/opt/homebrew", "/home/linuxbrew/.linuxbrew", "/var/cache/fontconfig"),
    *("/System", "/Library/Developer", "/private/etc", "/private/var/select", "/dev"),
)
#: Sockets of the desktop and of daemons, and what root could read among the system's settings.
_ALWAYS_HIDDEN = (
    *("/run", "/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-"),
    *("/etc/ssl/private", "/etc/letsencrypt", "/etc/NetworkManager", "/etc/wireguard"),
)
#: srt opens these to every sandbox for writing, if they exist.
_OPENED_BY_SRT = ("/tmp/claude", "~/.npm/_logs", "~/.claude/debug")
_PATTERN = re.compile(r"[*?\[\]]")


def settings(spec: SandboxSpec, also_read: Iterable[Path]) -> dict[str, object]:
    """Blocks."""
    system = {path.resolve() for path in map(Path, _SYSTEM) if path.exists()}
    if exposed := system.intersection(spec.hidden):
        raise LaunchError(f"{min(exposed)} would have to be hidden, and every program needs it.")
    secrets = [*map(Path, _ALWAYS_HIDDEN), *Path("/etc/ssh").glob("ssh_host_*_key")]
    linux = sys.platform == "linux"  # Where a sandbox has a /tmp of its own.
    shared = [p for p in (Path(p).expanduser() for p in _OPENED_BY_SRT if linux) if p.exists()]
    own_tmp = [Path("/tmp")] if linux else []  # Also if `/` is opened.
    if set(own_tmp).intersection(spec.read).difference(spec.write):
        raise LaunchError("programs must write to /tmp. Under `read`, list only folders in it.")
    # Only by also being hidden does a folder inside a readable one stay writable. A file would not.
    hidden = [*spec.hidden, *secrets, *own_tmp, *filter(Path.is_dir, spec.write)]
    network: dict[str, object] = {
        "allowedDomains": list(spec.network),
        "deniedDomains": [],
        # Programs inside use sockets among themselves. Those outside are hidden with their folders.
        "allowAllUnixSockets": True,
        "allowLocalBinding": True,
        "parentProxy": _parent_proxy(spec),
    }
    filesystem = {
        "denyRead": ["/", *_literal(hidden)],
        "allowRead": list(_literal([*sorted(system), *spec.read, *also_read])),
        "allowWrite": list(_literal(spec.write)),
        "denyWrite": list(_literal([*spec.read_only, *shared])),
    }
    return {"network": network, "filesystem": filesystem, "allowPty": True} | as_root.settings(spec)


def _literal(paths: Iterable[Path]) -> Iterator[str]:
    for path in map(str, paths):
        if _PATTERN.search(path):
            raise LaunchError(f"the runtime takes *, ? and [] for patterns, and `{path}` has one.")
        yield path


def _parent_proxy(spec: SandboxSpec) -> dict[str, str]:
    """In srt's environment, the proxy's login could be read from inside."""
    keys = {"http": "http_proxy", "https": "https_proxy", "noProxy": "no_proxy"}
    found = {
        key: spec.proxies.get(name) or spec.proxies.get(name.upper()) for key, name in keys.items()
    }
    return {
        key: value if key == "noProxy" or "://" in value else f"http://{value}"
        for key, value in found.items()
        if value
    }
