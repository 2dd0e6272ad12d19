"""A checkpoint in a repository of 20,000 files, through a real host, beside `git status`."""

import os
import tempfile
import time
from pathlib import Path

from benchmarks.figures import compare, show
from gateway.api import Checkpoints, Workspace
from gateway.hosts.client import HostClient, stop_everything

FILES, FILES_IN_FOLDER, ROUNDS = 20_000, 20, 21
COMMIT = (
    "git init -q && echo __pycache__/ > .gitignore && git add . "
    "&& git -c user.name=bench -c user.email=bench -c gc.auto=0 commit -qm first && git gc -q "
    "&& sleep 2 && git status"  # Git reads a file again for as long as it is as new as the index.
)


def fill(root):
    files = [root / f"p{n // 1000}/m{n // FILES_IN_FOLDER}/file{n}.py" for n in range(FILES)]
    for number, file in enumerate(files):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"value = {number}\n" * 100)
    return files


async def timed(work):
    began = time.perf_counter()
    await work
    return time.perf_counter() - began


async def measure():
    with tempfile.TemporaryDirectory() as scratch:
        files = fill(root := Path(scratch, "work"))
        (state_dir := Path(scratch, "state")).mkdir()
        try:
            async with HostClient(state_dir) as host:
                env = {"PATH": os.environ["PATH"], "HOME": str(state_dir)}
                await run(Workspace(root, env, host), files)
        finally:
            await stop_everything(state_dir)


async def run(workspace, files):
    assert not (await workspace.run(["sh", "-c", COMMIT], timeout=300)).code
    checkpoints = Checkpoints(workspace)
    show("the first checkpoint", f"{await timed(checkpoints.take()) * 1000:.0f} ms")
    status, unchanged, changed = [], [], []
    for number in range(ROUNDS):
        for file in (*files[number::7000], files[number].with_suffix(".new")):
            file.write_text(f"round = {number}\n")
        changed.append(await timed(checkpoints.take()))
        status.append(await timed(workspace.run(["git", "status", "--short"], timeout=60)))
        unchanged.append(await timed(checkpoints.take()))
    compare("a checkpoint, nothing changed", unchanged, status, "git status")
    compare("a checkpoint, 3 files edited and 1 added", changed, status, "git status")
