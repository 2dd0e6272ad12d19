"""The folders by which services are known and in which they run, as their host resolves them."""

from pathlib import Path

from gateway.api import UserError, Workspace


async def real_path(workspace: Workspace, path: Path = Path()) -> str:
    """`path` with every link followed. Its last parts need not exist."""
    try:
        [real] = await workspace.resolve(path)
    except OSError as error:
        raise UserError(str(error)) from None
    return str(real)


def working_directory(workspace: str, cwd: str | None, machine: str | None = None) -> Path:
    if machine and (cwd or "").startswith("~"):
        raise UserError(f"On the machine {machine}, give `cwd` without a ~.")
    try:
        return Path(workspace, Path(cwd or "").expanduser())
    except RuntimeError:
        raise UserError(f"No home directory is known for {cwd}.") from None
