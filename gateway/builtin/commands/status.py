"""Commands that report on a session."""

import asyncio
import time
from collections.abc import Iterator

from gateway.api import (
    AgentStatus,
    Button,
    Capability,
    Command,
    CommandCall,
    Extension,
    Gateway,
    Git,
    Reply,
    Session,
    SessionDetails,
    SessionView,
    ToAgent,
    UserError,
    code,
    escape,
    format_count,
    format_duration,
)
from gateway.builtin.commands import agent_commands

_BRANCH_TIMEOUT = 1.0
_MACHINES_SHOWN = 5


class StatusCommands(Extension):
    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._sessions = gateway, gateway.session_manager
        self.commands = [
            Command("status", "Project, model, context and quota", self.status),
            Command("context", "How full the agent's context is", self.context),
            Command("usage", "Tokens and cost of this session", self.usage),
        ]

    async def status(self, call: CommandCall) -> Reply:
        session = await self._sessions.get(call.session.id)
        branch = await _branch(session)
        view, details = session.view, session.details
        confined = _confinement(view, details)
        lines = [
            f"**{escape(session.summary.title or 'New session')}** {code(view.id)}",
            f"State: {_state(session)}",
            f"Project: {code(view.project)}{f' on {code(branch)}' if branch else ''}",
            *([f"Machine: {code(view.machine)}"] if view.machine else []),
            f"Workspace: {code(str(view.workspace))}",
            f"Agent: {code(view.agent)} · permissions {code(view.permissions)}{confined}",
            *_model_lines(details),
            *_context_lines(details.status),
            *_quota_lines(details.status),
            *_pending_lines(view, details),
        ]
        if broken := details.status.broken_servers:
            lines.append(f"⚠️ MCP servers that do not work: {', '.join(map(code, broken))}")
        if call.admin and call.private:
            lines += await self._gateway_lines()
        return Reply("\n".join(lines), session=call.session.id)

    async def context(self, call: CommandCall) -> Reply | ToAgent | str:
        session = await self._sessions.get(call.session.id)
        details = session.details
        has_own = agent_commands.may_have(details, "context")
        if call.text == "details" and has_own:
            return ToAgent("/context")
        if (line := next(_context_lines(details.status), "")) and not call.text:
            data = f"/context details @{session.id}"
            return Reply(line, ((Button("What takes it up", data),),) if has_own else ())
        if has_own or call.text:
            return ToAgent(f"/context {call.text}".strip())
        if not session.summary.title:
            return "The context is empty: this session has had no message yet."
        return "This agent has not reported how full its context is."

    async def usage(self, call: CommandCall) -> str:
        session = await self._sessions.get(call.session.id)
        if Capability.USAGE not in session.details.capabilities:
            raise UserError("This agent does not report its usage.")
        used = await session.usage()
        cost = f", ${used.cost_usd:.2f} by the agent's estimate" if used.cost_usd else ""
        return (
            f"This session: {format_count(used.turns, 'turn')}, {used.input_tokens:,} tokens in, "
            f"{used.output_tokens:,} out{cost}."
        )

    async def _gateway_lines(self) -> list[str]:
        status = await self._gateway.call("status", {})
        live = format_count(sum(bool(view.pid) for view in self._gateway.sessions()), "live agent")
        lines = ["", f"Gateway: up {format_duration(time.time() - status['started_at'])}, {live}"]
        if machines := status["machines"]:
            connected = sum(machine["status"] == "connected" for machine in machines)
            lines.append(f"Machines: {connected} of {len(machines)} connected")
        problems = [f"{c['name']}: {c['problem']}" for c in status["channels"] if c["problem"]]
        problems += [f"{name}: {error}" for name, error in status["plugin_errors"].items()]
        problems += [f"{name} is signed out: /login {name}" for name in status["expired_logins"]]
        troubled = [f"{m['name']}: {m['problem']}" for m in machines if m["problem"]]
        problems += troubled[:_MACHINES_SHOWN]
        problems += filter(None, [status["config_error"], status["host_error"]])
        if failed := status["outbox"]["failed"]:
            problems.append(f"{format_count(failed, 'message')} undelivered: see gateway outbox")
        return lines + [f"⚠️ {escape(problem)}" for problem in problems]


def _state(session: Session) -> str:
    if session.summary.in_terminal:
        return "open in a terminal"
    state, since = session.view.state, session.details.busy_since
    return f"{state} for {format_duration(time.time() - since)}" if since else state


def _confinement(view: SessionView, details: SessionDetails) -> str:
    if view.confined and details.process_confined is False:
        return " · not confined until its restart"
    return " · 🔒 confined" if view.confined else ""


async def _branch(session: Session) -> str:
    """Empty outside a repository or a branch, and if git or the host is slow to say."""
    try:
        async with asyncio.timeout(_BRANCH_TIMEOUT):
            done = await Git(session.workspace).run("symbolic-ref", "--short", "-q", "HEAD")
    except (TimeoutError, UserError):
        return ""
    return done.stdout.strip()


def _model_lines(details: SessionDetails) -> Iterator[str]:
    """Until the agent has said what it runs, this gives what it is asked to run."""
    status = details.status
    model = status.model or details.model
    effort = details.effort if status.effort is None else status.effort
    if model:
        yield f"Model: {code(model)}{f' · effort {code(effort)}' if effort else ''}"
    elif effort:
        yield f"Effort: {code(effort)}"


def _context_lines(status: AgentStatus) -> Iterator[str]:
    if tokens := status.context_tokens:
        if (used := status.context_used) and (window := status.context_window):
            yield f"Context: {used:.0%} used, {_rounded(tokens)} of {_rounded(window)} tokens"
        else:
            yield f"Context: {_rounded(tokens)} tokens"


def _rounded(tokens: int) -> str:
    if tokens >= 999_500:
        return f"{tokens / 1e6:.2g}M"
    return f"{tokens / 1000:.0f}k" if tokens >= 1000 else str(tokens)


def _quota_lines(status: AgentStatus) -> Iterator[str]:
    for quota in status.quotas or ():
        line = f"{escape(quota.limit[:1].upper() + quota.limit[1:])}: {quota.used:.0%} used"
        if not quota.resets_at:
            yield line
        elif (left := quota.resets_at - time.time()) > 0:  # After its reset, the figure is unknown.
            yield f"{line}, resets in {format_duration(left)}"


def _pending_lines(view: SessionView, details: SessionDetails) -> Iterator[str]:
    if view.background:
        yield f"{format_count(len(view.background), 'background task')}: /tasks"
    if details.held:
        yield f"{format_count(len(details.held), 'message')} waiting: /queue"
    if details.process_permissions and details.process_permissions != view.permissions:
        yield f"The running agent still has {code(details.process_permissions)}."
    if view.restart_pending:
        yield "New settings apply when the work under way is done."
