"""Starting a program through the user's shell, so that it sees what their profile sets up."""

import os
import shlex
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

from gateway.host.children import Command
from gateway.host.services.spec import Spec

#: What the shell prints between its profile and the program. Terminals ignore it.
PROFILE_END = b"\x1b]7777;gateway\x07"
# The program and its arguments are parameters of the script, so the shell never parses them.
_SCRIPT = r'eval "$GATEWAY_SETUP"; unset GATEWAY_SETUP; printf "\033]7777;gateway\007"; exec "$@"'


class ProfileFilter:
    """Passes a shell's output on to `sink`, and calls `on_end` in place of `PROFILE_END`."""

    def __init__(self, sink: Callable[[bytes], None], on_end: Callable[[], None]) -> None:
        self._sink, self._on_end = sink, on_end
        self.held = b""  #: What may turn out to be the start of `PROFILE_END`.
        self._ended = False

    def __call__(self, data: bytes) -> None:
        if not self._ended:
            profile, end, data = (self.held + data).partition(PROFILE_END)
            if not end:
                start = profile.rfind(PROFILE_END[:1])
                unfinished = start >= 0 and PROFILE_END.startswith(profile[start:])
                self.held = profile[start:] if unfinished else b""
                self._sink(profile.removesuffix(self.held))
                return
            self._sink(profile)
            self._ended = True
            self._on_end()
        self._sink(data)


def direct(spec: Spec, environment: Mapping[str, str]) -> Command:
    return Command([spec.program, *spec.args], spec.cwd, {**environment, **spec.env})


def through_shell(spec: Spec, environment: Mapping[str, str]) -> Command:
    command = direct(spec, environment)
    shell = Path(command.env.get("SHELL", ""))
    if shell.name in ("bash", "zsh") and shell.is_absolute() and shutil.which(shell):
        argv = [str(shell), "-l"]
    else:
        argv = [shutil.which("bash", path=os.defpath) or "/bin/sh"]
    # A profile may replace PATH, change directory or set a variable that the spec sets.
    setup = [
        f'export PATH={shlex.quote(command.env.get("PATH", os.defpath))}:"$PATH"',
        f"cd {shlex.quote(spec.cwd)} || exit",
        *(f"export {name}={shlex.quote(value)}" for name, value in spec.env.items()),
    ]
    env = {**command.env, "GATEWAY_SETUP": "\n".join(setup)}
    return Command([*argv, "-c", _SCRIPT, spec.name, *command.argv], spec.cwd, env)


def is_on_path(spec: Spec, environment: Mapping[str, str]) -> bool:
    """Whether the program can be found without the help of a profile."""
    program = str(Path(spec.cwd, spec.program)) if "/" in spec.program else spec.program
    return bool(shutil.which(program, path=direct(spec, environment).env.get("PATH", os.defpath)))
