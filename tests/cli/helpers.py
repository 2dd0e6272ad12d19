"""Shortcuts for the tests of the command line, of deploying and of updating."""

import asyncio
import os
import sys
from pathlib import Path
from unittest.mock import patch

from click.testing import CliRunner

from gateway.cli import cli
from gateway.testing import Installation
from gateway.testing.installation import Result


async def in_process(gateway: Installation, *arguments: object, input: str = "") -> Result:
    """As `gateway.cli`, without the cost of an interpreter. Not for commands that take a lock."""
    env = gateway.env | {"GATEWAY_CONFIG": str(gateway.config_path)}
    with (
        patch.dict(os.environ, env, clear=True),
        patch.object(sys, "path", [str(gateway.root / "site"), *sys.path]),
    ):
        words = list(map(str, arguments))
        done = await asyncio.to_thread(CliRunner().invoke, cli, words, input, None, False)
    return Result(done.exit_code, done.stdout, done.stderr)


def script(path: Path, body: str, interpreter: str = "/bin/sh") -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!{interpreter}\n{body}\n")
    path.chmod(0o755)
    return path


def mode(path: Path) -> int:
    return path.stat().st_mode & 0o777


def use_telegram(gateway: Installation, api) -> None:
    """Serve the stand-in, with its token only in the environment."""
    gateway.env["TELEGRAM_BOT_TOKEN"] = api.token
    table = {"token": "${TELEGRAM_BOT_TOKEN}", "api_url": api.url, "allow_users": [api.user_id]}
    gateway.config["channels"] = {"telegram": table}
