"""`gateway pty`."""

import click

from gateway.api import Operator, UserError, attach_terminal


@click.group()
def pty() -> None:
    """Agents that run in a terminal."""


@pty.command()
@click.argument("session", default="")
@click.pass_obj
def attach(operator: Operator, session: str) -> None:
    """Join a session's terminal. Ctrl-] detaches, and leaves the program running.

    SESSION is the beginning of its id, and is needed only if several are running.
    """
    agents = {name for name, agent in operator.agents.items() if agent.backend == "pty"}
    running = [s for s in operator.call("status", {})["sessions"] if s["pid"]]
    terminals = [s for s in running if s["agent"] in agents]
    if not terminals:
        raise click.ClickException("No terminal is running. /screen in its chat starts one.")
    chosen = [s for s in terminals if s["id"].startswith(session)]
    if len(chosen) != 1:
        known = "".join(f"\n  {s['id']}  {s['agent']} on {s['channel']}" for s in terminals)
        raise click.ClickException(f"Name one of these sessions:{known}")
    if machine := chosen[0].get("machine"):  # Here, its pid would be some other process's.
        raise click.ClickException(
            f"That session runs on the machine {machine}, and only a terminal on this one can be "
            "joined. /screen in its chat shows it."
        )
    click.echo(f"Attaching to {chosen[0]['id']}. Ctrl-] detaches.", err=True)
    try:
        alive = attach_terminal(operator.state_dir, chosen[0]["pid"])
    except UserError as error:
        raise click.ClickException(str(error)) from None
    click.echo("Detached." if alive else "The program has ended.", err=True)
