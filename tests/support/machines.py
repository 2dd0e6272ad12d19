"""Other machines for an `Installation`, behind a real nats-server or a real sshd on loopback.

    async with Machines(gateway) as machines:
        build = await machines.add("build", "nats")  # Or "ssh". It is in `gateway.config` now.
        gateway.agent |= {"machine": "build", "workspace": str(build.workspace)}
        await gateway.start()

A machine's processes have mounts of their own. They see `workspace`, which does not exist for the
gateway, and they see nothing in the gateway's state directory, config folder, home or workspace.
"""

import asyncio
import contextlib
import getpass
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from gateway.host.tree import is_alive
from gateway.links import keys
from gateway.links.broker_config import broker_config
from gateway.links.ticket import Ticket
from gateway.links.upkeep import stop_hosts
from gateway.testing import eventually
from gateway.testing.installation import Result
from tests.support.confinement import refusal_of_namespaces
from tests.support.ports import free_port

LINKS = ("nats", "ssh")
_MARKER = "SCRATCH_MACHINE"


def program(name):
    """Its path. Without it the test is skipped, but CI has all of them, so there it fails."""
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") or _give_up(name)


def in_user_namespace():
    """How a command begins that shares our files, but cannot read our processes' environments."""
    bwrap = program("bwrap")
    if refusal := refusal_of_namespaces():
        _give_up(f"user namespaces, which this system refuses: {refusal}")
    return [bwrap, "--unshare-user", "--dev-bind", "/", "/"]


def _give_up(missing):
    give_up = pytest.fail if os.environ.get("REQUIRE_LINKS") else pytest.skip
    give_up(f"another machine needs {missing}")


class Server:
    """A process in a session of its own, whose output is kept."""

    def __init__(self, output):
        self._output, self.process = output, None

    @property
    def log(self):
        return self._output.read_text(errors="replace") if self._output.exists() else ""

    @property
    def running(self):
        return self.process is not None and self.process.returncode is None

    async def run(self, argv, until, **options):
        """Start it, and wait until it prints the pattern `until`."""
        assert not self.running
        before = len(self.log)
        with self._output.open("ab") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            self.process = await asyncio.create_subprocess_exec(
                *argv, start_new_session=True, **streams, **options
            )
        await self.prints(until, after=before)

    async def prints(self, pattern, after=0):
        def printed():
            ended, log = not self.running, self.log[after:]
            assert re.search(pattern, log) or not ended, f"it has exited:\n{log}"
            return re.search(pattern, log)

        await eventually(printed, repr(pattern), state=lambda: self.log)

    async def kill(self):
        if self.running:
            self.process.kill()
            await self.process.wait()


class Broker(Server):
    def __init__(self, folder, state_dir):
        super().__init__(folder / "broker.log")
        self.port, self.config_path = free_port(), folder / "broker.conf"
        self.url, self.keys = f"nats://127.0.0.1:{self.port}", keys.Keys(state_dir)
        self.tls_files = ("", "")  #: The certificate and its key, if `url` is changed to tls://.

    async def start(self):
        """With the config that `gateway machines broker-config` would print now."""
        self._write_config()
        argv = [program("nats-server"), "-c", self.config_path]
        await self.run(argv, "Server is ready", env={})

    async def reload(self):
        self._write_config()
        before = len(self.log)
        self.process.send_signal(signal.SIGHUP)
        await self.prints("Reloaded server configuration", after=before)

    def _write_config(self):
        own = keys.public_key(self.keys.gateway_seed())
        self.config_path.write_text(broker_config(self.url, own, self.keys.all(), *self.tls_files))


class Relay:
    """A TCP proxy. While it is cut it swallows bytes, and passes on no end of a connection."""

    def __init__(self, to):
        self.to, self._tasks, self._whole = to, set(), asyncio.Event()
        self._whole.set()
        self.hangs_up_on = None  #: Bytes that end the connection instead of passing.

    async def open(self):
        def accept(reader, writer):
            self._tasks.add(task := asyncio.create_task(self._serve(reader, writer)))
            task.add_done_callback(self._tasks.discard)

        self._server = await asyncio.start_server(accept, "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]

    def cut(self):
        self._whole.clear()

    def mend(self):
        self._whole.set()

    async def close(self):
        self._server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _serve(self, reader, writer):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            await self._whole.wait()
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.to)
            await asyncio.gather(self._copy(reader, far_writer), self._copy(far_reader, writer))

    async def _copy(self, source, sink):
        """As with TCP, no byte is lost from a connection that outlasts the cut."""
        with contextlib.closing(sink):
            with contextlib.suppress(OSError):
                while data := await source.read(2**18):
                    if self.hangs_up_on and self.hangs_up_on in data:
                        break
                    await self._whole.wait()
                    sink.write(data)
                    await sink.drain()
            await self._whole.wait()


class Machine:
    """
    Attributes:
        settings: Its table within `gateway.config`.
        env: The whole environment of its processes, from the next `start`.
        home: Its HOME, at the same path for the test.
        workspace: A folder as the machine sees it. It is in `mount`, and so can others be.
        files: Where the test finds what is in `workspace`. See also `real`.
        root: Its folder of state directories.
        server: `gateway join`, or sshd.
    """

    def __init__(self, name, gateway, folder):
        self.name, self.folder, self._gateway = name, folder, gateway
        self.home, self.mount, self._disk = folder / "home", folder / "mount", folder / "disk"
        self.workspace = self.mount / "work"
        self.files = self.real(self.workspace)
        for path in (self.home, self.mount, self.files):
            path.mkdir(parents=True)
        self.root = self.home / ".local/state/gateway-machine"
        self.env = gateway.model.claude_env(self.home) | {_MARKER: str(folder)}
        self.settings, self.server = {}, Server(folder / "output.log")
        self.command = [sys.executable, "-m", "gateway"]

    def real(self, path):
        """Where the test finds a path that the machine has under `mount`."""
        return self._disk / Path(path).relative_to(self.mount)

    @property
    def log(self):
        return self.server.log

    def cut(self):
        """A silent partition: nothing passes, and nothing is closed."""
        self.relay.cut()

    def mend(self):
        self.relay.mend()

    async def stop(self):
        """End the machine's end of the link with SIGTERM. Hosts and agents work on."""
        await self.kill(signal.SIGTERM)

    async def cli(self, *arguments):
        """Run `gateway` on the machine."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = await asyncio.create_subprocess_exec(
            *self._inside(*self.command, *arguments), env=self.env, start_new_session=True, **pipes
        )
        stdout, stderr = await asyncio.wait_for(process.communicate(b""), 120)
        return Result(process.returncode, stdout.decode(), stderr.decode())

    def processes(self):
        """Its live hosts and all that they run, without `join`, sshd and bridges."""
        link = self._link_processes()
        return [process for process in self._all_processes() if process not in link]

    def bridges(self):
        """The processes of `gateway join`."""
        return [p for p in self._link_processes() if _is_bridge(p)]

    def _link_processes(self):
        found = []
        for process in self._all_processes():
            with contextlib.suppress(psutil.Error):
                argv = process.cmdline()
                if "join" in argv or "join --stdio" in " ".join(argv):
                    found.append(process)
        return found

    def _all_processes(self):
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                # A host inherits no variable, but its arguments name its state directory.
                is_host = any(word.startswith(str(self.root)) for word in process.cmdline())
                if is_host or process.environ().get(_MARKER) == str(self.folder):
                    found += [process, *process.children(recursive=True)]
        return list(filter(is_alive, dict.fromkeys(found)))

    def _inside(self, *argv):
        gateway = self._gateway
        hidden = (gateway.state_dir, gateway.config_path.parent, gateway.home, gateway.workspace)
        mounts = ["--bind", self._disk, self.mount]
        mounts += [word for folder in hidden for word in ("--tmpfs", folder)]
        return [*map(str, [*in_user_namespace(), *mounts, "--chdir", self.home, *argv])]

    async def _stop_hosts(self):
        """Again if need be: a bridge that was killed may have been starting a host."""

        async def stopped():
            await stop_hosts(self.root)
            return not self.processes()

        await eventually(stopped, f"the hosts of {self.name} to end", state=self.processes)

    async def _end(self):
        def kill_all():
            for process in (found := self._all_processes()):
                with contextlib.suppress(psutil.Error):
                    process.kill()
            return not found

        await self.kill()
        await eventually(kill_all, f"the processes of {self.name} to end")
        await self.relay.close()


def _is_bridge(process):
    with contextlib.suppress(psutil.Error):
        return process.name() != "bwrap" and "join" in process.cmdline()
    return False


class NatsMachine(Machine):
    async def _set_up(self, broker):
        self.relay, self.ticket = Relay(broker.port), self.folder / "ticket"
        await self.relay.open()
        self.url = broker.url.replace(str(broker.port), str(self.relay.port))
        ticket = Ticket(machine=self.name, url=broker.url, seed=keys.new_seed())
        ticket.write(self.ticket)
        broker.keys.add(self.name, ticket.subjects.key)

    def bypass_relay(self):
        self.url = self.url.replace(str(self.relay.port), str(self.relay.to))

    async def start(self, *options, until="Waiting|Connected"):
        """Run `gateway join`, until it has reached the broker or said why not."""
        argv = self._inside(*self.command, "join", self.ticket, "--url", self.url, *options)
        await self.server.run(argv, until, env=self.env)

    async def kill(self, signum=signal.SIGKILL):
        """Signal `gateway join`, and return its exit code."""
        if self.server.running:
            with contextlib.suppress(psutil.Error):
                for child in psutil.Process(self.server.process.pid).children():
                    child.send_signal(signum)
        return self.server.process and await asyncio.wait_for(self.server.process.wait(), 60)


class SshMachine(Machine):
    """`ssh_config` is the client's file, in which the destination is the machine's name."""

    async def _set_up(self):
        folder, self._port = self.folder, free_port()
        self.relay, self.ssh_config = Relay(self._port), folder / "ssh_config"
        await self.relay.open()
        program("ssh")
        for key in ("host_key", "user_key"):
            argv = [program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", folder / key]
            subprocess.run(argv, check=True)
        (folder / "known_hosts").write_text(f"{self.name} {(folder / 'host_key.pub').read_text()}")
        self.ssh_config.write_text(
            f"HostName 127.0.0.1\nPort {self.relay.port}\nUser {getpass.getuser()}\n"
            f"HostKeyAlias {self.name}\nUserKnownHostsFile {folder}/known_hosts\n"
            "GlobalKnownHostsFile /dev/null\nKexAlgorithms curve25519-sha256\n"
            f"IdentityFile {folder}/user_key\nIdentitiesOnly yes\nIdentityAgent none\n"
        )
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{self._port}\nHostKey {folder}/host_key\nPidFile none\n"
            f"AuthorizedKeysFile {folder}/user_key.pub\nStrictModes no\nPermitUserRC no\n"
            f"AuthenticationMethods publickey\nUsePAM no\nMaxStartups 100\n"
            f"SetEnv HOME={self.home}\nForceCommand exec /bin/sh {folder}/login\n"
        )
        self.settings["ssh"] = ["-F", str(self.ssh_config), self.name]
        # Where pipx and uv put it, which is not on the PATH that sshd gives.
        self.program = self.home / ".local/bin/gateway"
        self.program.parent.mkdir(parents=True)

    def bypass_relay(self):
        text = self.ssh_config.read_text()
        self.ssh_config.write_text(text.replace(f"Port {self.relay.port}", f"Port {self._port}"))

    async def start(self):
        """Run sshd."""
        self.program.write_text(f'#!/bin/sh\nexec {shlex.join(self.command)} "$@"\n')
        self.program.chmod(0o755)
        variables = [f"{name}={value}" for name, value in self.env.items()]
        login = shlex.join(["env", "-i", "SHELL=/bin/sh", *variables, *self._inside("/bin/sh")])
        (self.folder / "login").write_text(f'exec {login} -c "$SSH_ORIGINAL_COMMAND"\n')
        if os.getuid() == 0:
            Path("/run/sshd").mkdir(0o755, exist_ok=True)  # Only its service would make it.
        argv = [program("sshd"), "-D", "-e", "-f", self.folder / "sshd_config"]
        await self.server.run(argv, "Server listening", env={})

    async def kill(self, signum=signal.SIGKILL):
        """End sshd, its connections and their bridges."""
        ending = self.bridges()
        if self.server.running:
            below = psutil.Process(self.server.process.pid).children(recursive=True)
            ending += [p for p in below if _is_sshd(p)]
        await self.server.kill()
        for process in ending:
            with contextlib.suppress(psutil.Error):
                process.send_signal(signum)
        await eventually(lambda: not any(map(is_alive, ending)), "the bridges to end")


def _is_sshd(process):
    with contextlib.suppress(psutil.Error):
        return process.name().startswith("sshd")
    return False


class Machines:
    """Leaving the block ends every process of every machine.

    A test that passed fails then if stopping a machine's hosts leaves any process running.
    """

    def __init__(self, gateway):
        self._gateway, self.all = gateway, {}

    async def __aenter__(self):
        in_user_namespace()  # Skips the test before anything is started.
        self.folder = Path(tempfile.mkdtemp(prefix="machines-")).resolve()
        self._gateway.state_dir.mkdir(0o700, exist_ok=True)
        self.broker = Broker(self.folder, self._gateway.state_dir)
        return self

    async def add(self, name, link, *, start=True, **settings):
        """The gateway learns of it at its next `start` or `save`."""
        machine = {"nats": NatsMachine, "ssh": SshMachine}[link](
            name, self._gateway, self.folder / name
        )
        if link == "nats":
            await machine._set_up(self.broker)
            self.all[name] = machine
            await (self.broker.reload() if self.broker.running else self.broker.start())
            self._gateway.config.setdefault("fleet", {"url": self.broker.url})
        else:
            await machine._set_up()
            self.all[name] = machine
        machine.settings |= settings
        self._gateway.config.setdefault("machines", {})[name] = machine.settings
        if start:
            await machine.start()
        return machine

    async def assert_nothing_left(self):
        """No host, agent or service runs on any machine."""

        def left():
            return [p for machine in self.all.values() for p in machine.processes()]

        await eventually(lambda: not left(), "the machines' processes to end", state=lambda: left())

    async def __aexit__(self, failure, *_):
        try:
            for machine in self.all.values():
                await machine.kill()
                print(f"--- {machine.name}\n{machine.log}")
                if not failure:
                    await machine._stop_hosts()
            if not failure:
                await self.assert_nothing_left()
        finally:
            for machine in self.all.values():
                await machine._end()
            await self.broker.kill()
            await asyncio.to_thread(shutil.rmtree, self.folder, ignore_errors=True)
