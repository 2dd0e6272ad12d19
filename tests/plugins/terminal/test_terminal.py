import asyncio
import os
import pty

from gateway.testing import Say, eventually
from tests.support.scripts import bash


async def test_with_no_config_the_terminal_is_a_chat(gateway, model):
    model.script("cue-work", bash("touch made"), Say("A **List<String>**\x1b]0;title\x07 it is"))
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    env = gateway.env | {"GATEWAY_STATE_DIR": str(gateway.state_dir)}
    process = await asyncio.create_subprocess_exec(
        *gateway.command, "run", cwd=gateway.workspace, env=env, **streams
    )
    screen = bytearray()

    async def shows(text):
        def probe():
            try:
                screen.extend(os.read(ours, 65536))
            except BlockingIOError:
                return text in screen

        await eventually(probe, text)

    try:
        await shows(b"/help lists the commands")
        os.write(ours, b"cue-work\n")
        await shows(b"[1] Allow")
        os.write(ours, b"1\n")
        await shows(b"List<String>")
        assert (gateway.workspace / "made").exists() and b"\x1b]0;" not in screen

        os.write(ours, b"\x04")
        assert await asyncio.wait_for(process.wait(), 60) == 0
        assert gateway.processes() == []
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
        os.close(ours)
        os.close(theirs)
