"""Faults of the gateway's own machine, and ways to have work under way when they strike."""

import asyncio
import os
import resource
import sqlite3
import sys
from contextlib import closing, contextmanager, suppress

import psutil
import pytest

from gateway.testing import Say, eventually


@contextmanager
def locked_database(gateway, pid=None):
    with closing(sqlite3.connect(gateway.state_dir / "gateway.db", timeout=30)) as db:
        db.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def full_disk(gateway, pid):
    """No file grows through this process. As on a real disk, a pid can still be overwritten."""
    if sys.platform != "linux":
        pytest.skip("only Linux changes the limits of a running process")
    process = psutil.Process(pid)
    before = process.rlimit(resource.RLIMIT_FSIZE)
    process.rlimit(resource.RLIMIT_FSIZE, (12, before[1]))
    try:
        yield
    finally:
        with suppress(psutil.NoSuchProcess):
            process.rlimit(resource.RLIMIT_FSIZE, before)


def spool_files(gateway):
    return list(gateway.state_dir.glob("host/launches/*/*.out"))


def hang_host(gateway):
    """The host blocks for good at its agents' next output, as it would on a dead network disk."""
    for file in spool_files(gateway):
        with suppress(FileNotFoundError):
            os.mkfifo(pipe := file.with_suffix(".fifo"))
            pipe.replace(file)


async def answer_held(gateway, chat, **options):
    gate = asyncio.Event()
    gateway.model.script("cue-work", Say("the-answer", gate=gate, **options))
    await gateway.start()
    chat.say("cue-work")
    await chat.offered("Stop")
    await gateway.model.wait_for("cue-work")
    return gate


async def reported(gateway, field, wanted=bool):
    async def probe():
        return wanted((await gateway.call("status"))[field])

    await eventually(probe, f"{field} in the status")
