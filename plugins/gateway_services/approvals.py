"""What a person is shown before the tool acts, and how far "Allow for session" reaches."""

import hashlib
import shlex
from dataclasses import replace
from pathlib import Path

from gateway.api import Approval, code, code_block
from gateway_services.operations import KnownService
from gateway_services.params import Input, Spec


def to_start(workspace: str, folder: str, name: str, spec: Spec) -> Approval:
    """Rules for shell commands apply only if the command line tells the whole story.

    `workspace` and `folder`, in which it would run, are real paths.
    """
    command = shlex.join([spec.program, *spec.args])
    inside = Path(folder).is_relative_to(workspace)
    relative_program = "/" in spec.program and not spec.program.startswith("/")
    moved = folder != workspace
    unusual = [
        moved and (relative_program or not inside) and f"in {code(folder)}",
        spec.env and f"with {code(shlex.join(f'{k}={v}' for k, v in spec.env.items()))}",
        spec.ready and spec.ready.host and f"probing {code(spec.ready.host)}",
        spec.restart != "no" and f"restarted {spec.restart.replace('-', ' ')}",
        "detached" if spec.detached else spec.persist and "persistent",
    ]
    notes = [note for note in unusual if note]
    where = [f"in {code(folder)}"] if moved and not unusual[0] else []
    heading = ", ".join([f"As {code(name)}", *where, *notes])
    detail = f"{heading}:\n{code_block(command, 'sh')}"
    if not notes:
        return Approval("Start a service", detail, command, sandboxed=True)
    scope = f"starting {name} in exactly this way ({_digest(spec, Spec, folder)})"
    return Approval("Start a service", detail, scope=scope, sandboxed=True)


def to_restart(workspace: str, folder: str, name: str, known: KnownService) -> Approval:
    scope = f"restarting {name} (id {known.id})"
    start = to_start(workspace, folder, name, known.spec)
    return replace(start, title="Restart a service", command=None, scope=scope)


def to_send(name: str, sent: Input, known: KnownService | None) -> Approval:
    parts = [
        f"To {code(name)}:",
        sent.text and code_block(sent.text),
        sent.keys and f"Keys: {code(' '.join(sent.keys))}",
        sent.signal and f"Signal: {code(sent.signal)}",
    ]
    if known:
        scope = f"typing into {name} (id {known.id})"
    else:
        scope = f"sending exactly this to {name} ({_digest(sent, Input)})"
    return Approval(
        "Type into a service",
        "\n".join(part for part in parts if part),
        scope=scope,
        sandboxed=True,
    )


def _digest(params: Spec | Input, kind: type[Spec | Input], folder: str = "") -> str:
    """A grant is known by its scope, so that must differ whenever the request does."""
    fields = params.model_dump(include=set(kind.model_fields))
    return hashlib.sha256(ascii((fields, folder)).encode()).hexdigest()[:24]
