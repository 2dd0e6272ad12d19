"""A copy of the latest settings that worked, for when the file is broken."""

import hashlib
import json
import os
import re
import tomllib
from pathlib import Path
from typing import Any

from gateway.config import places
from gateway.config.model import Config
from gateway.host.paths import write_private

_GRANTS = re.compile(r"allow_\w+|admins")


def _copy_of(path: Path) -> Path:
    return places.last_good_dir() / f"{hashlib.sha256(os.fsencode(path)).hexdigest()[:16]}.json"


def save(config: Config) -> None:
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


def recall(path: Path, broken: str) -> dict[str, Any]:
    """The copy, less anyone whom the broken file no longer lists: that edit may revoke them."""
    source: dict[str, Any] = _read(path).get("source", {})
    for name, channel in source.get("channels", {}).items():
        for key in filter(_GRANTS.fullmatch, list(channel)):
            listed = _still_listed(broken, name, key)
            if isinstance(channel[key], list):
                channel[key] = [entry for entry in channel[key] if str(entry).strip() in listed]
    return source


def _still_listed(broken: str, channel: str, key: str) -> set[str]:
    try:
        return {str(entry).strip() for entry in tomllib.loads(broken)["channels"][channel][key]}
    except (tomllib.TOMLDecodeError, RecursionError, KeyError, TypeError):
        pass
    text = re.sub(r"#.*", "", broken)
    table = re.search(rf"(?ms)^\s*\[channels\.\W?{re.escape(channel)}\b(.*?)(?=^\s*\[|\Z)", text)
    value = table and re.search(rf"(?m)^\s*{key}\s*=([^\]=]*)", table[1])
    return set(re.findall(r"[\w${}-]+", value[1])) if value else set()
