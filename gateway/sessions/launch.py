"""What the config makes of a session: its rules while it runs, and how its agent is started."""

import hashlib
import secrets
from dataclasses import replace
from pathlib import Path

from gateway.app.context import Context
from gateway.config.model import Config
from gateway.contract.backend import Backend, Capability, Launch, LaunchError
from gateway.plugins.extensions import Extensions
from gateway.sessions.machine.state import SessionState
from gateway.sessions.machine.step import Policy
from gateway.store.sessions import Session

_LIVE_KEYS = {"model", "permissions", "projects", "workspace"}


def workspace(config: Config, session: Session) -> Path:
    if session.workspace or session.agent not in config.agents:
        return Path(session.workspace or config.state_dir / "no-workspace")
    return config.agents[session.agent].workspace


def attachments(config: Config, session: str) -> Path:
    return config.state_dir / "attachments" / session


def plain_launch(config: Config, name: str) -> tuple[Backend, Launch]:
    """An agent as configured, outside any session."""
    agent = config.agents.get(name)
    if not agent:
        raise LaunchError(f"the agent {name} is no longer configured. Begin afresh with /new.")
    launch = Launch(agent=agent, env=config.environment(name), protected=config.protected)
    return config.backends[agent.backend], launch


def session_launch(config: Config, session: Session) -> tuple[Backend, Launch]:
    """An agent with a session's own choices, resuming its conversation if it can."""
    backend, launch = plain_launch(config, session.agent)
    chosen = {
        "workspace": workspace(config, session),
        "model": session.model or launch.agent.model,
        "permissions": session.permissions or launch.agent.permissions,
    }
    launch = replace(launch, agent=launch.agent.model_copy(update=chosen))
    same_agent = (session.backend, session.home) == (backend.name, backend.home(launch))
    if same_agent and Capability.RESUME in backend.capabilities:
        resume_id = session.resume_id or session.forked_from
        launch = replace(launch, resume_id=resume_id, fork=resume_id != session.resume_id)
    return backend, launch


class Launcher:
    def __init__(self, context: Context, extensions: Extensions) -> None:
        self._context, self._extensions = context, extensions
        #: Where agents that need HTTP find the gateway's tools.
        self.tools_url: str | None = None

    def policy(self, session: Session, config: Config | None = None) -> Policy:
        config = config or self._context.config
        agent = config.agents.get(session.agent)
        if not agent:
            return Policy(timers=config.sessions, fingerprint="removed")
        capabilities = config.backends[agent.backend].capabilities
        fixed = (
            agent.model_dump_json(exclude=_LIVE_KEYS, exclude_defaults=True),
            str(workspace(config, session)),
            sorted(self._extensions.tools),
            self.tools_url if Capability.TOOLS_HTTP in capabilities else None,
        )
        return Policy(
            timers=config.sessions,
            capabilities=capabilities,
            fingerprint=hashlib.sha256(repr(fixed).encode()).hexdigest()[:16],
            model=agent.model,
            permissions=agent.permissions,
            max_queue=config.limits.queue,
        )

    async def launch(self, session: Session, state: SessionState) -> tuple[Backend, Launch]:
        config = self._context.config
        backend, launch = session_launch(config, session)
        added = await self._extensions.instructions(session.agent)
        guarded = [path for _, each in self._extensions.of_plugins() for path in each.protected]
        extended = {
            "instructions": "\n\n".join([*added, launch.agent.instructions]).strip(),
            "allowed_tools": (*launch.agent.allowed_tools, *state.grants),
        }
        launch = replace(
            launch,
            agent=launch.agent.model_copy(update=extended),
            protected=(*launch.protected, *guarded),
            link=self._context.host,
            readable=(attachments(config, session.id),),
        )
        if self.tools_url and Capability.TOOLS_HTTP in backend.capabilities:
            url = f"{self.tools_url}/{session.id}"
            launch = replace(launch, tools_url=url, tools_token=secrets.token_urlsafe(32))
        return backend, launch
