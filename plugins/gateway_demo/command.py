"""The command line of the demo."""

import asyncio
import shutil

import click


@click.command()
def demo() -> None:
    """Watch the gateway work, with no account and no network."""
    from gateway.testing import claude_binary
    from gateway_demo.scenes import play

    try:
        claude = str(claude_binary())
    except FileNotFoundError:
        claude = shutil.which("claude") or ""
    if not claude:
        raise click.ClickException(
            "The demo needs Claude Code, though no account for it. Put `claude` on PATH, or run "
            "`pip install claude-agent-sdk` in the gateway's environment."
        )
    try:
        asyncio.run(play(claude))
    except (AssertionError, TimeoutError) as error:
        raise click.ClickException(f"The demo did not go as scripted: {error}") from None
