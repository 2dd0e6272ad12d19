"""A workspace behaves alike in this process, on a host, and on a host of the first release."""

import asyncio
import os

import pytest

from gateway.api import Workspace
from gateway.host import files
from gateway.hosts.client import HostClient, stop_everything
from gateway.testing import eventually


class FirstReleaseClient(HostClient):
    """Misspells the operations that such a host lacks, so that the real one refuses them too."""

    async def _call(self, op, *arguments):
        return await super()._call(op.replace("file.", "unheard-of."), *arguments)


@pytest.fixture(params=[None, HostClient, FirstReleaseClient])
async def workspace(request, tmp_path):
    root = tmp_path.resolve() / "work"
    root.mkdir()
    env = {"PATH": os.defpath, "HOME": str(root / "home")}
    if not request.param:
        yield Workspace(root, env)
        return
    async with request.param(tmp_path / "state") as host:
        yield Workspace(root, env, host)
    await stop_everything(tmp_path / "state")


async def test_any_bytes_of_any_size_go_there_and_back(workspace):
    data = os.urandom(2 * files.CHUNK + 7)
    await workspace.write("new/földer/data", data)
    assert (workspace.root / "new/földer/data").read_bytes() == data
    assert await workspace.read("new/földer/data", limit=2**30) == data
    assert await workspace.read("new/földer/data", offset=5, limit=3) == data[5:8]
    await workspace.write("new/földer/data", b"")
    assert await workspace.read("new/földer/data", limit=10) == b""


async def test_stat_follows_links_and_glob_puts_the_newest_first(workspace):
    for age, name in enumerate(("new.txt", "old.txt")):
        (workspace.root / name).write_text("four")
        os.utime(workspace.root / name, (1000 - age, 1000 - age))
    (workspace.root / "link").symlink_to("old.txt")
    found = await workspace.stat("link")
    assert (found.path, found.kind, found.size) == (workspace.root / "old.txt", "file", 4)
    real = await workspace.resolve("link", workspace.root / "absent")
    assert real == [workspace.root / "old.txt", workspace.root / "absent"]
    assert (await workspace.stat()).kind == "folder"
    assert await workspace.stat("absent") is None
    assert [file.path.name for file in await workspace.glob(".", "*.txt")] == ["new.txt", "old.txt"]
    assert await workspace.glob("absent", "*") == []


async def test_a_failure_is_an_os_error_and_a_pipe_blocks_nobody(workspace):
    os.mkfifo(workspace.root / "pipe")
    with pytest.raises(FileNotFoundError):
        await workspace.read("absent", limit=1)
    with pytest.raises(OSError, match="Not a regular file"):
        await workspace.read("pipe", limit=1)
    with pytest.raises(OSError, match="null"):
        await workspace.stat("a\0b")
    with pytest.raises(OSError, match="no-such-program"):
        await workspace.run(["no-such-program"], timeout=30)


async def test_programs_are_found_and_run_in_the_workspace(workspace):
    await workspace.write("home/tool", b'#!/bin/sh\necho "$PWD $ADDED $(cat)"; exit 3\n')
    assert await workspace.which("home/tool") is None
    (workspace.root / "home/tool").chmod(0o700)
    tool = await workspace.which("~/tool")
    assert tool == await workspace.which("home/tool") == str(workspace.root / "home/tool")
    assert (await workspace.which("sh")).endswith("/bin/sh")
    done = await workspace.run([tool], env={"ADDED": "one"}, stdin=b"two", timeout=30)
    assert (done.code, done.stdout) == (3, f"{workspace.root} one two\n")
    assert (await workspace.run(["sleep", "60"], timeout=0.1)).timed_out


async def test_a_write_outlasts_the_replacement_of_a_host_of_the_first_release(tmp_path):
    class Replaced(FirstReleaseClient):
        replacing = None

        async def _run(self, argv, *arguments):
            if not self.replacing:  # The first attempt is cut off, however quick the script is.
                argv = ["sh", "-c", f"touch {tmp_path}/begun; sleep 600"]
                self.replacing = asyncio.create_task(self.replace_once_begun())
            return await super()._run(argv, *arguments)

        async def replace_once_begun(self):
            await eventually((tmp_path / "begun").exists)
            await self.replace()

    try:
        async with Replaced(tmp_path / "state") as host:
            await Workspace(tmp_path, {}, host).write("file", b"whole")
            await host.replacing
    finally:
        await stop_everything(tmp_path / "state")
    assert (tmp_path / "file").read_bytes() == b"whole"


async def test_the_nearest_of_a_name_is_found_from_the_real_folder(workspace):
    top = workspace.root.resolve()
    for folder in ("a/dummy-mark", "a/b/dummy-mark", "a/b/c"):
        (top / folder).mkdir(parents=True)
    (top / "link").symlink_to("a/b/c")
    assert await workspace.nearest("dummy-mark") is None
    workspace.root = top / "link"
    assert await workspace.nearest("dummy-mark") == top / "a/b/dummy-mark"
