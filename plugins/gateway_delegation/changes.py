"""A session's changes as one patch, for an agent to read."""

from gateway.api import Gateway, Git, Session, UserError, code_block

_TURNS_READ = 10_000
_MAX_LENGTH = 100_000
_MAX_NAMED = 200


async def of_session(gateway: Gateway, session: Session) -> str:
    """All since the last commit before its first turn, so what it has committed counts too."""
    revision = await _commit_before(session)
    diff = await gateway.call("sessions.diff", {"session": session.id, "revision": revision})
    if not diff["files"]:
        raise UserError("There is nothing to review: no file has changed.")
    patch, left_out = "", []
    for file in diff["files"]:
        heading = f"--- {file['old_path'] or file['path']}\n+++ {file['path']} ({file['kind']})\n"
        if file["patch"] and len(patch) + len(file["patch"]) <= _MAX_LENGTH:
            patch += heading + file["patch"].rstrip("\n") + "\n"
        else:
            left_out.append(f"{file['path']} ({file['kind']})")
    rest = f"\nAlso changed, but not shown: {', '.join(left_out[:_MAX_NAMED])}" if left_out else ""
    return code_block(patch) + rest


async def _commit_before(session: Session) -> str | None:
    if not (turns := await session.turns(_TURNS_READ)):
        return None
    git, began = await Git.open(session.workspace), int(turns[-1].started_at)
    found = await git.run("rev-list", "-1", "--first-parent", f"--min-age={began}", "HEAD", "--")
    return found.stdout.strip() or None
