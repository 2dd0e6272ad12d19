"""A copy of the latest settings that worked, for when the file is broken."""

import json
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gateway.base.digests import digest
from gateway.config import places
from gateway.host.paths import write_private

if TYPE_CHECKING:
    from gateway.config.model import Config

_GRANTS = re.compile(r"allow_\w+|admins")


def _copy_of(path: Path) -> Path:
    return places.last_good_dir() / f"{digest(os.fsencode(path), 16)}.json"


def save(config: "Config") -> None:
    places.last_good_dir().mkdir(0o700, parents=True, exist_ok=True)
    copy = {"format": 1, "state_dir": str(config.state_dir), "source": config.source}
    write_private(_copy_of(config.path), json.dumps(copy, default=str))


def _read(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(_copy_of(path).read_text()))
    except (OSError, ValueError, TypeError):
        return {}


def state_dir(path: Path) -> Path | None:
    """Where the latest gateway that used this config file kept its state."""
    return Path(found) if (found := _read(path).get("state_dir")) else None


def source(path: Path) -> dict[str, Any]:
    return dict(_read(path).get("source", {}))


def recall(path: Path, broken: str) -> dict[str, Any]:
    """The copy, less anyone whom the broken file no longer lists: that edit may revoke them."""
    copy = source(path)
    if not broken.strip():  # A file that is gone or empty says nothing about anybody.
        return copy
    for name, channel in copy.get("channels", {}).items():
        grants = [
            key for key in channel if _GRANTS.fullmatch(key) and isinstance(channel[key], list)
        ]
        admin = channel["allow_users"][:1] if "allow_users" in grants else []
        for key in grants:
            listed = _still_listed(broken, name, key)
            channel[key] = [entry for entry in channel[key] if str(entry).strip() in listed]
        if admin and "admins" not in grants:  # Or the next in line would inherit the role.
            channel["admins"] = [entry for entry in admin if entry in channel["allow_users"]]
    return copy


def _still_listed(broken: str, channel: str, key: str) -> set[str]:
    """The words of the key's value; or, if the mistake hides that, of its table or file."""
    text = re.sub(r"#.*", "", broken)
    if table := re.search(
        rf"(?ms)^\s*\[channels\.\W?{re.escape(channel)}(?![\w-])(.*?)(?=^\s*\[|\Z)", text
    ):
        text = table[1]
        if value := re.search(rf"(?m)^\s*{key}\s*=([^\]=]*)", text):
            text = value[1]
    return set(re.findall(r"[\w${}-]+", text))
