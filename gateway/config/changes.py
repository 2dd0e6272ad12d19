"""What differs between two configs, in words that give no value away."""

from collections.abc import Iterator, Mapping
from typing import Any

from gateway.config.model import Config
from gateway.contract.settings import is_looser


def differences(old: Config, new: Config) -> list[str]:
    def tables(config: Config) -> dict[str, Any]:
        sections = ("agents", "channels", "machines", "plugins")
        found = {f"{s}.{n}": t for s in sections for n, t in getattr(config, s).items()}
        found |= {"sessions": config.sessions, "limits": config.limits, "http": config.http}
        found |= {"webhooks": config.webhooks, "fleet": config.fleet}
        return {name: vars(table) for name, table in found.items() if table}

    return list(_differences(tables(old), tables(new)))


def _differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    for name in sorted({*old, *new}):
        if name not in old or name not in new:
            yield f"{name} {'added' if name in new else 'removed'}"
        else:
            keys = {*old[name], *new[name]}
            changed = [key for key in sorted(keys) if old[name].get(key) != new[name].get(key)]
            yield from (f"{name}.{key} changed" for key in changed)


def widenings(old: Config, new: Config) -> list[str]:
    """The changes that let more people in, or let an agent do more without asking."""
    found = []
    for name, channel in new.channels.items():
        before = vars(old.channels[name]) if name in old.channels else {}
        for key, value in vars(channel).items():
            grants = (key.startswith("allow_") or key == "admins") and isinstance(value, tuple)
            if grants and (added := set(value) - set(before.get(key) or ())):
                found.append(f"channels.{name}.{key} gained {', '.join(sorted(added))}")
        if before and old.agent_of(name) != new.agent_of(name):
            found.append(f"channels.{name} now reaches the agent {new.agent_of(name)}")
    for name, agent in new.agents.items():
        if not (was_agent := old.agents.get(name)):
            found.append(f"agents.{name} was added, with permissions {agent.permissions}")
            continue
        if is_looser(agent.permissions, was_agent.permissions):
            found.append(f"agents.{name}.permissions is now {agent.permissions}")
        if added := set(agent.allowed_tools) - set(was_agent.allowed_tools):
            found.append(f"agents.{name}.allowed_tools gained {', '.join(sorted(added))}")
        if added := set(agent.delegates) - set(was_agent.delegates):
            found.append(f"agents.{name}.delegates gained {', '.join(sorted(added))}")
        if was_agent.confine and not agent.confine:
            found.append(f"agents.{name} is no longer confined")
        elif was_agent.confine and agent.confine:
            opened = sorted(agent.confine.grants - was_agent.confine.grants)
            found += [f"agents.{name} may now {grant}" for grant in opened]
        if agent.machine != was_agent.machine:
            where = agent.machine or "the gateway's own machine"
            found.append(f"agents.{name} now runs on {where}")
        known = {was_agent.workspace, *was_agent.projects.values()}
        for folder in {agent.workspace, *agent.projects.values()} - known:
            found.append(f"agents.{name} may now work in {folder}")
        for root in set(agent.project_roots) - set(was_agent.project_roots):
            found.append(f"agents.{name} now offers the repositories in {root}")
    if new.http and not old.http:
        found.append(f"the HTTP API now listens on {new.http.host}:{new.http.port}")
    elif new.http and old.http:
        if new.http.host != old.http.host:
            found.append(f"the HTTP API now listens on {new.http.host}")
        changed = [name for name, key in new.http.keys.items() if old.http.keys.get(name) != key]
        found += [f"the HTTP key {name} was added or changed" for name in changed]
    return found
