"""What each kind of agent does in a sandbox, beyond the conformance suite."""

import os

from gateway.host.paths import fingerprint, runtime_dir
from gateway.host.tree import is_alive
from gateway.testing import Installation
from tests.agents import codex_shell
from tests.support.confinement import confine, confine_codex, sandboxes, use


async def test_codexs_own_sandbox_works_inside_or_root_is_told_why_not(gateway, model, chat):
    confine_codex(gateway)
    gateway.agent |= {"sandbox": True, "permissions": "ask"}
    await gateway.start()
    if os.getuid():
        assert "Read-only file system" in await use(model, chat, codex_shell("touch new"))
    else:
        chat.say("hello")
        await chat.sees("as root")


async def test_a_terminal_works_inside_and_the_test_kit_leaves_nothing_of_its_sandbox(model):
    async with Installation(model) as gateway:
        confine(gateway)
        gateway.agent |= {"backend": "pty", "command": ["sh"], "settle": "0.1s"}
        del gateway.agent["permissions"]
        chat = gateway.chat()
        await gateway.start()
        chat.say('test -t 0 && echo "at-$NODE_OPTIONS$HOME"')
        await chat.sees(f"at-{gateway.state_dir}/confined/main/home")
        (runtime,) = sandboxes(gateway)
        inside = [runtime, *runtime.children(recursive=True)]
        assert set(inside) <= set(gateway.processes())
        addresses = [word for process in inside for word in process.cmdline() if word[:3] == "TCP"]
        assert addresses and all(address.endswith(",nodelay") for address in addresses)
        (scratch,) = runtime_dir().glob(f"{fingerprint(gateway.state_dir)}-*/")
    assert not any(map(is_alive, inside))
    assert not scratch.exists()
