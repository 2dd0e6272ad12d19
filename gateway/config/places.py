"""Where files go when nobody says otherwise."""

import os
from pathlib import Path


def _xdg(variable: str, fallback: str) -> Path:
    value = os.environ.get(variable, "")
    return (Path(value) if value.startswith("/") else Path.home() / fallback) / "gateway"


def default_config() -> Path:
    return _xdg("XDG_CONFIG_HOME", ".config") / "gateway.toml"


def default_state_dir() -> Path:
    return _xdg("XDG_STATE_HOME", ".local/state")


def last_good_dir() -> Path:
    """Not under `state_dir`, which a broken file cannot be trusted to name."""
    return default_state_dir() / "last-good"


def secrets_file(config: Path) -> Path:
    return config.with_name("secrets.env")


def service_file(config: Path) -> Path:
    return config.with_name("service.env")


def log_file(state_dir: Path) -> Path:
    return state_dir / "logs" / "gateway.log"
