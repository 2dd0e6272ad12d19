"""/diff."""

import asyncio
import re
import tempfile
from collections.abc import Iterable
from itertools import islice
from pathlib import Path, PurePath

from gateway.api import (
    SECRET_CONTENT,
    Command,
    CommandCall,
    Extension,
    Gateway,
    Git,
    Reply,
    Workspace,
    code,
    code_block,
    has_secret_name,
)

_SHOWN_INLINE = 3000
_FILES_NAMED = 30
_MAX_PATHS = 500  # With more changed files than this, all files are searched for secrets.
_HOST_KEEPS = 2**20
_DIFF = ("diff", "--no-color", "--no-ext-diff", "--no-textconv", "--ignore-submodules=dirty")
_GREP = ("grep", "-lzE", "--no-color", "--no-full-name", "--no-recurse-submodules")


class DiffCommand(Extension):
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self.commands = [
            Command("diff", "Show the uncommitted changes in the workspace", self.diff)
        ]

    async def diff(self, call: CommandCall) -> Reply | None:
        workspace = self._gateway.workspace(call.session.agent, call.session.workspace)
        git = await Git.open(workspace)
        new = _names(await git.output("ls-files", "--others", "--exclude-standard", "-z"))
        base = "HEAD" if await git.knows("HEAD") else "--cached"
        withheld: set[str] = set()
        while True:  # The check follows the patch, as the agent may change a file at any moment.
            shown = (base, "--", ".", *(_pathspec(name, "exclude,glob") for name in withheld))
            patch = self._gateway.redact(await git.output(*_DIFF, *shown))
            secret = await self._secret_changes(git, workspace, base)
            if secret <= withheld:
                break
            withheld |= secret
        more = f" and {len(new) - _FILES_NAMED} more" if len(new) > _FILES_NAMED else ""
        notes = f"\n\nNot yet tracked: {_listed(new)}{more}" if new else ""
        if withheld:
            notes += f"\n\nChanged, but not shown in case of secrets: {_listed(sorted(withheld))}"
        if not patch:
            return Reply(notes.strip() or "There are no uncommitted changes.")
        if len(patch) <= _SHOWN_INLINE:
            return Reply(code_block(patch, "diff") + notes)
        summary = code_block(await git.output(*_DIFF, "--stat=60,40,25", *shown))
        data = patch.encode()
        if len(data) >= _HOST_KEEPS - 1024:
            return Reply(f"{summary}\nThe diff itself is over 1 MiB, and is not sent.{notes}")
        with tempfile.TemporaryDirectory() as folder:
            await asyncio.to_thread((file := Path(folder, "changes.diff")).write_bytes, data)
            reply = Reply(summary + notes, files=(file,))
            await self._gateway.post(call.session.address, reply, key=call.id)
        return None

    async def _secret_changes(self, git: Git, workspace: Workspace, base: str) -> set[str]:
        """The changed files that the `reply` tool would refuse to send, as they are or were."""
        listing = ("--name-status", "-z", "--find-renames", "--relative", base, "--", ".")
        fields = iter(_names(await git.output(*_DIFF, *listing)))
        changes = [list(islice(fields, 2 if status[0] in "RC" else 1)) for status in fields]
        changed = [name for names in changes for name in names]
        if not (changed and (root := await workspace.stat())):
            return set(changed)
        paths = [_pathspec(n, "glob") for n in changed] if len(changed) <= _MAX_PATHS else ["."]
        by_content: set[str] = set()
        for version in ((), (base,)):
            search = (*_GREP, "-e", SECRET_CONTENT, *version, "--", *paths)
            found = await git.output(*search, good_codes=(0, 1))
            by_content |= {name.removeprefix("HEAD:") for name in _names(found)}

        def is_secret(name: str) -> bool:
            own = any(map((root.path / name).is_relative_to, self._gateway.own_files))
            return own or name in by_content or has_secret_name(PurePath(name))

        # With only one side of a rename left out, git would print the whole of the other.
        return {name for names in changes if any(map(is_secret, names)) for name in names}


def _names(output: str) -> list[str]:
    return [name for name in output.split("\0") if name]


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(code, list(names)[:_FILES_NAMED]))


def _pathspec(name: str, magic: str) -> str:
    """A wildcard stands for bytes of the name that were not UTF-8, and so could not be read."""
    literal = re.sub(r"[\\*?\[]", r"\\\g<0>", name)
    return f":({magic})" + re.sub("\N{REPLACEMENT CHARACTER}+", "*", literal)
