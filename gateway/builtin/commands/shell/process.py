"""A shell command's process on the workspace's host."""

from gateway.api import CompletedProcess, Workspace

DEADLINE = 600.0

#: This outer shell bears the command's id as its name. When it ends, the host ends all below it.
_OUTER_SHELL = '"$@" 2>&1; exit $?'
_STOP = """
import psutil, sys
name = sys.stdin.read()
found = [p for p in psutil.process_iter(["cmdline"]) if name in (p.info["cmdline"] or ())]
for process in found:
    process.terminate()
print(len(found))
"""


async def run(workspace: Workspace, command_id: str, command: str) -> CompletedProcess:
    """Run it with no input. `stdout` has both of its outputs, in the order of their writing."""
    shell = await workspace.which("bash") or "/bin/sh"
    argv = ["/bin/sh", "-c", _OUTER_SHELL, _name(command_id), shell, "-c", command]
    return await workspace.run(argv, timeout=DEADLINE)


async def stop(workspace: Workspace, command_id: str) -> bool:
    """End it, even if an earlier gateway began it. Whether it was still running."""
    name = _name(command_id).encode()
    done = await workspace.run([workspace.python, "-c", _STOP], cwd="/", stdin=name, timeout=20)
    if done.code != 0:
        raise OSError(done.stderr.strip().rpartition("\n")[2] or "the host took too long")
    return done.stdout.strip() != "0"


def _name(command_id: str) -> str:
    return f"gateway-sh-{command_id}"
