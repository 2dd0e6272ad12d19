"""Copying a message's files to the session's machine, just before its agent is told of them."""

import re
from collections.abc import Iterable

from gateway.base.tasks import describe
from gateway.hosts.workspace import Workspace


def named_in(line: bytes, session: str) -> set[str]:
    """Each message has a folder. This end of its path is spelt alike in any agent's protocol."""
    pattern = rb"/attachments/%s/([\w-]+)/" % session.encode()
    return {name.decode() for name in re.findall(pattern, line)}


async def copy(
    folders: Iterable[str], source: Workspace, target: Workspace
) -> list[tuple[str, str]]:
    """Returns the name of each file that failed, and why. It is safe to repeat."""
    failed = []
    for folder in folders:
        for file in await source.glob(folder, "*"):
            path = f"{folder}/{file.path.name}"
            try:
                if not (there := await target.stat(path)) or there.size != file.size:
                    await target.write(path, await source.read(path, limit=file.size))
            except ConnectionError:
                raise
            except OSError as error:
                failed.append((file.path.name, error.strerror or describe(error)))
    return failed
