"""Running a command under srt, and reading what srt prints."""

import asyncio
import json
import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from gateway.api import Finding, SandboxCommand, SandboxRuntime, SandboxSpec, code_block, shorten
from gateway_confine import caps, checks, installation, nodelay, set_up, settings_file

_ENTRY = Path(__file__).with_name("entry.py")
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost):(\d+)")
_REFUSAL = re.compile(r"\[SandboxDebug\] No matching config rule, denying: (.{1,300}):(\d+)")
#: A line of srt's own log, or a further line of the JSON in one.
_LOG_LINE = re.compile(r"\[SandboxDebug\]|[\s}\]]|$")


class Srt(SandboxRuntime):
    async def wrap(self, spec: SandboxSpec, argv: Sequence[str]) -> SandboxCommand:
        return await asyncio.to_thread(_command, spec, argv)

    async def check(self, state_dir: Path, search: str) -> Sequence[Finding]:
        return await asyncio.to_thread(checks.check, state_dir, search)

    async def set_up(self, state_dir: Path) -> Sequence[Finding]:
        return await asyncio.to_thread(set_up.set_up, state_dir)

    def refused(self, line: str) -> str | None:
        if not (refusal := _REFUSAL.fullmatch(line)):
            return None
        host, port = refusal[1].lower(), refusal[2]
        return f"[{host}]:{port}" if ":" in host and "[" not in host else f"{host}:{port}"

    def explain(self, lines: Sequence[str]) -> str:
        said = [shorten(line, 300) for line in lines if not _LOG_LINE.match(line)][-3:]
        quoted = code_block("\n".join(said)) if said else ""
        return f"the runtime failed. `gateway doctor` says what it needs.\n{quoted}".strip()


def _command(spec: SandboxSpec, argv: Sequence[str]) -> SandboxCommand:
    search = spec.env["PATH"]
    srt = installation.find(spec.state_dir, search)
    # srt runs these two inside as well, and they need not be among the system's folders.
    socat, bash = (os.path.realpath(shutil.which(n, path=search) or n) for n in ("socat", "bash"))
    # Where it starts, srt would put placeholders for the files that it protects.
    cwd, sockets, file = (spec.scratch / name for name in ("cwd", "tmp", "settings.json"))
    cwd.mkdir()
    sockets.mkdir()
    bridge = nodelay.socat(socat, spec.scratch)
    settings = settings_file.settings(spec, also_read=[sockets, bridge, Path(socat), Path(bash)])
    file.write_text(json.dumps(settings | {"socatPath": str(bridge)}))
    capped = caps.choose(spec)
    options = {
        "links": {str(link): target for link, target in spec.links.items()},
        "socat": socat,
        "ports": {m[2]: m[1] for m in map(_LOOPBACK.fullmatch, spec.network) if m},
        "limits": capped.limits,
    }
    python = os.path.realpath(sys.executable)
    inside = [python, "-I", "-S", os.path.realpath(_ENTRY), json.dumps(options), *argv]
    flags = ["--debug", "--settings", str(file)]
    return SandboxCommand(
        argv=[*capped.prefix, srt, *flags, "--", *inside],
        env={
            **spec.env,
            "TMPDIR": str(sockets),
            "NODE_OPTIONS": nodelay.node_options(spec.scratch),
        },
        cwd=cwd,
        warnings=capped.warnings,
        caps=capped.findings,
    )
