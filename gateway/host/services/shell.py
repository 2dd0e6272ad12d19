"""Starting a program through the user's shell, so that it sees what their profile sets up."""

import os
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path

from gateway.host.children import Command
from gateway.host.services.spec import Spec

# The program and its arguments are parameters of the script, so the shell never parses them.
_SCRIPT = 'eval "$GATEWAY_SETUP"; unset GATEWAY_SETUP; exec "$@"'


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
