"""A real gateway in a scratch home, driven from outside as an operator would drive it."""

import asyncio
import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import psutil
import tomlkit

from gateway.host import registry
from gateway.host.paths import fingerprint, runtime_dir, socket_path
from gateway.host.tree import is_alive
from gateway.testing.chat import Chat
from gateway.testing.model_api import ModelAPI, claude_binary
from gateway.testing.socket_platform import SocketPlatform
from gateway.testing.waiting import TIMEOUT, eventually

#: A table of the config file, or an entry of the status. Plugins and releases add keys to both.
Json = dict[str, Any]

#: The variable by which `processes` knows an installation's descendants.
_MARKER_VARIABLE = "SCRATCH_INSTALLATION"
_METADATA = "Metadata-Version: 2.1\nName: gateway-test-chat\nVersion: 1\n"


@dataclass(frozen=True)
class Result:
    """How a run of the command line ended."""

    code: int  #: The exit code.
    stdout: str
    stderr: str

    def json(self) -> Any:
        """The standard output, parsed. A command that failed fails the test."""
        assert self.code == 0, self
        return json.loads(self.stdout)


class Installation:
    """Change `config` and `env`, then `start`. Leaving the block ends every process it caused.

    It begins with one agent, "main", which is Claude Code on the scripted model, and one channel,
    "test", whose chats `chat` gives. Nothing is taken from this process's environment.

    Attributes:
        config: The contents of the config file, which `save` and `start` write.
        agent: The table of the agent "main", within `config`.
        env: The environment of the gateway and of its command line.
        command: The words that run `gateway`.
        model: The scripted model.
        root: The scratch folder, which holds `home`, `workspace`, `state_dir` and `config_path`.
    """

    def __init__(self, model: ModelAPI) -> None:
        self.model = model
        self.root = Path(tempfile.mkdtemp(prefix="gateway-")).resolve()
        self.home, self.workspace = self.root / "home", self.root / "work"
        self.state_dir, self.config_path = self.root / "state", self.root / "etc" / "gateway.toml"
        self._site, self._output = self.root / "site", self.root / "output.log"
        for folder in (self.home, self.workspace, self.config_path.parent, self._site):
            folder.mkdir()
        self._install_chat_plugin()
        self._platform = SocketPlatform(self.root / "chat.sock")
        self._chats: dict[tuple[str, str], Chat] = {}
        self._process: asyncio.subprocess.Process | None = None
        self.command = [sys.executable, "-m", "gateway"]
        self.env = model.claude_env(self.home)
        self.agent: Json = {"backend": "claude", "workspace": str(self.workspace)}
        with contextlib.suppress(FileNotFoundError):
            self.agent["command"] = [str(claude_binary())]
        self.config: Json = {
            "state_dir": str(self.state_dir),
            "agents": {"main": self.agent},
            "channels": {"test": {"socket": str(self._platform.socket), "allow_users": ["1"]}},
            "sessions": {},
            "plugins": {},
        }

    async def __aenter__(self) -> Self:
        await self._platform.open()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        killed: set[psutil.Process] = set()  # One that is exiting can no longer be recognised.

        def kill_all() -> bool:
            for process in (found := self.processes()):
                killed.add(process)
                with contextlib.suppress(psutil.Error):
                    process.kill()
            return not found and not any(map(is_alive, killed))

        await eventually(kill_all, "the installation's processes to end")
        if self._process:
            await self._process.wait()
        self._platform.close()
        registry.delete(registry.entries(self.state_dir))
        for folder in (*self._sandbox_folders(), self.root):
            await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)

    def chat(self, user: str = "1", *, group: str | None = None) -> Chat:
        """A person's private chat, or their view of a group. The next `save` allows them in."""
        allowed = self.config["channels"]["test"]["allow_users"]
        if user not in allowed:
            allowed.append(user)
        chat = Chat(self._platform, group or user, user)
        return self._chats.setdefault((chat.id, user), chat)

    def save(self) -> None:
        """Write `config` to the file, as an editor would."""
        draft = self.config_path.with_suffix(".new")
        draft.write_text(tomlkit.dumps(self.config))
        draft.replace(self.config_path)

    async def start(self, *, save: bool = True, wait: bool = True) -> None:
        """Run `gateway run`, and by default wait until every channel is healthy."""
        if save:
            self.save()
        with self._output.open("ab") as output:
            self._process = await self._spawn(
                ["run"], stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )

        async def serving() -> object:
            assert self.running, f"the gateway exited:\n{self.log}"
            with contextlib.suppress(OSError):
                return all(
                    channel["healthy"] for channel in (await self.call("status"))["channels"]
                )
            return False

        if wait:
            await eventually(serving, "the gateway to serve")

    @property
    def running(self) -> bool:
        """Whether the process that `start` began is still alive."""
        return self._process is not None and self._process.returncode is None

    @property
    def log(self) -> str:
        """All that `gateway run` has printed."""
        return self._output.read_text(errors="replace") if self._output.exists() else ""

    async def kill(self, signum: int = signal.SIGKILL) -> None:
        """Signal the gateway, and wait for it to exit."""
        assert self._process and self.running, f"the gateway is not running:\n{self.log}"
        os.killpg(self._process.pid, signum)
        await asyncio.wait_for(self._process.wait(), TIMEOUT)

    async def stop(self) -> None:
        """Run `gateway stop`."""
        result = await self.cli("stop")
        assert result.code == 0, result
        if self._process:
            await asyncio.wait_for(self._process.wait(), TIMEOUT)

    async def cli(self, *arguments: str, input: str = "") -> Result:
        """Run `gateway` with these arguments, and with `input` as its standard input."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = await self._spawn(list(arguments), **pipes)
        stdout, stderr = await asyncio.wait_for(process.communicate(input.encode()), 5 * TIMEOUT)
        return Result(await process.wait(), stdout.decode(), stderr.decode())

    async def call(self, operation: str, **params: Any) -> Any:
        """Run one of the gateway's operations. A refusal fails the test."""
        path = socket_path(self.state_dir, "control")
        reader, writer = await asyncio.open_unix_connection(path, limit=2**26)
        with contextlib.closing(writer):
            writer.write(json.dumps({"op": operation, "params": params}).encode() + b"\n")
            if not (line := await asyncio.wait_for(reader.readline(), TIMEOUT)):
                raise ConnectionError("the gateway hung up")
        reply = json.loads(line)
        assert "error" not in reply, reply["error"]
        return reply["result"]

    async def session(self, **wanted: object) -> Json:
        """Wait for an entry of the status's `sessions` whose fields have these values."""
        seen: list[Json] = []

        async def matching() -> Json | None:
            seen[:] = (await self.call("status"))["sessions"]
            return next((s for s in seen if all(s[k] == v for k, v in wanted.items())), None)

        what = f"a session with {wanted}"
        return dict(await eventually(matching, what, state=lambda: f"there are {seen}"))

    def processes(self) -> list[psutil.Process]:
        """Every live process that this installation caused, however it detached itself."""
        found, prefix = [], self._sandbox_prefix()
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                env = process.environ()
                marked = env.get(_MARKER_VARIABLE) == str(self.root)
                # A sandbox does not inherit the variable, but its runtime has a scratch folder.
                if prefix and any(value.startswith(str(prefix)) for value in env.values()):
                    found += [process, *filter(is_alive, process.children(recursive=True))]
                # Nor does the host inherit it, but its arguments name the state folder.
                elif marked or str(self.state_dir) in process.cmdline():
                    found.append(process)
        return list(dict.fromkeys(found))

    def _sandbox_prefix(self) -> Path | None:
        """How the paths of its sandboxes' scratch folders begin, if it has had a sandbox."""
        if not (self.state_dir / "confined").exists():
            return None
        return runtime_dir() / f"{fingerprint(self.state_dir)}-"

    def _sandbox_folders(self) -> list[Path]:
        prefix = self._sandbox_prefix()
        return list(prefix.parent.glob(f"{prefix.name}*/")) if prefix else []

    def _install_chat_plugin(self) -> None:
        shutil.copy(Path(__file__).with_name("chat_plugin.py"), self._site / "gateway_test_chat.py")
        info = self._site / "gateway_test_chat-1.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(_METADATA)
        (info / "entry_points.txt").write_text("[gateway]\ntest = gateway_test_chat\n")

    async def _spawn(self, arguments: list[str], **streams: Any) -> asyncio.subprocess.Process:
        path = os.pathsep.join(filter(None, [str(self._site), self.env.get("PYTHONPATH")]))
        ours = {
            "GATEWAY_CONFIG": str(self.config_path),
            "PYTHONPATH": path,
            _MARKER_VARIABLE: str(self.root),
        }
        return await asyncio.create_subprocess_exec(
            *self.command,
            *arguments,
            cwd=self.home,
            env=self.env | ours,
            start_new_session=True,
            **streams,
        )
