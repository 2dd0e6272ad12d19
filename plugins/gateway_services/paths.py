"""The folders by which services are known and in which they run, as their host resolves them."""

from pathlib import Path

from gateway.api import Gateway, UserError


async def real_path(gateway: Gateway, agent: str | None, path: Path) -> str:
    """`path` with every link followed. Its last parts need not exist."""
    try:
        [real] = await gateway.workspace(agent, path).resolve(".")
    except OSError as error:
        raise UserError(str(error)) from None
    return str(real)


def working_directory(workspace: str, cwd: str | None) -> Path:
    try:
        return Path(workspace, Path(cwd or "").expanduser())
    except RuntimeError:
        raise UserError(f"No home directory is known for {cwd}.") from None
