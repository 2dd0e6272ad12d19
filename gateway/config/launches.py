"""An agent as the config has it, outside any session."""

from dataclasses import replace

from gateway.config.model import Config
from gateway.contract.backend import Backend, Launch, LaunchError
from gateway.hosts.link import Refusing


def plain_launch(config: Config, name: str) -> tuple[Backend, Launch]:
    """A confined agent's reaches no file or program until it is given the link to a sandbox."""
    agent = config.agents.get(name)
    if not agent:
        raise LaunchError(f"the agent {name} is no longer configured. Begin afresh with /new.")
    link = Refusing(f"{name} is confined, and this would be outside") if agent.confine else None
    launch = Launch(
        agent=agent, env=config.environment(name), protected=config.protected, link=link
    )
    return config.backends[agent.backend], launch


def unconfined_launch(config: Config, name: str) -> tuple[Backend, Launch]:
    """For the operator's work on an agent's program, with the account's own home."""
    agent = config.agents[name]
    if agent.confine:  # Its `env` may name a home, in which it may have left a hook.
        agent = agent.model_copy(update={"confine": None, "env": {}})
    return plain_launch(replace(config, agents={name: agent}), name)
