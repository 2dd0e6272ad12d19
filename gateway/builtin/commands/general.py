"""Commands that explain, report, or act on the gateway itself."""

import time

from gateway.api import (
    Capability,
    Command,
    CommandCall,
    Extension,
    Gateway,
    Reply,
    UserError,
    code,
    escape,
    format_count,
    format_duration,
)

_MISSING = {
    Capability.STEER: "take a message during a turn",
    Capability.RESUME: "resume after it has stopped",
    Capability.FORK: "fork",
    Capability.IMAGES: "see images",
    Capability.APPROVALS: "ask for approval here",
    Capability.USAGE: "report usage",
    Capability.COMPACT: "compact",
    Capability.STOP_TASK: "stop one background task",
}


class GeneralCommands(Extension):
    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._sessions = gateway, gateway.session_manager
        self.commands = [
            Command("help", "List the commands", self.help),
            Command("start", "", self.help),
            Command("status", "What this session is doing", self.status),
            Command("usage", "Tokens and cost of this session", self.usage),
            Command("reload", "Apply the config file", self.reload, admin=True),
            Command("restart", "Restart the gateway; agents work on", self.restart, admin=True),
        ]

    async def help(self, call: CommandCall) -> Reply:
        capabilities = (await self._sessions.get(call.session.id)).details.capabilities
        lines = ["Write to the agent as you would at the terminal.", ""]
        lines += [
            f"/{escape(command.name)}: {escape(command.description)}"
            for command in self._gateway.commands.values()
            if command.description and (call.admin or not command.admin)
        ]
        lines += ["", "Any other /command goes to the agent."]
        if missing := [words for needed, words in _MISSING.items() if needed not in capabilities]:
            lines.append(f"This agent cannot {', '.join(missing)}.")
        return Reply("\n".join(lines))

    async def status(self, call: CommandCall) -> Reply:
        session = await self._sessions.get(call.session.id)
        view, details = session.view, session.details
        busy = (
            f" for {format_duration(time.time() - details.busy_since)}"
            if details.busy_since
            else ""
        )
        lines = [
            f"**{escape(session.summary.title or 'New session')}** {code(view.id)}",
            f"State: {view.state}{busy}",
            f"Agent: {code(view.agent)} · model {code(details.model or 'default')}"
            f" · permissions {code(view.permissions)}",
            f"Workspace: {code(str(view.workspace))}",
        ]
        if view.background:
            lines.append(f"{format_count(len(view.background), 'background task')}: /tasks")
        if details.held:
            lines.append(f"{format_count(len(details.held), 'message')} waiting: /queue")
        if details.process_permissions and details.process_permissions != view.permissions:
            lines.append(f"The running agent still has {code(details.process_permissions)}.")
        if view.restart_pending:
            lines.append("New settings apply when the work under way is done.")
        if call.admin and call.private:
            lines += await self._gateway_lines()
        return Reply("\n".join(lines))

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

    async def reload(self, call: CommandCall) -> str:
        report = await self._gateway.call("reload", {})
        counts = ", ".join(f"{len(report[k])} {k}" for k in ("restarted", "deferred", "skipped"))
        return f"Reloaded: {', '.join(report['changes']) or 'no change'}. Agents: {counts}."

    async def restart(self, call: CommandCall) -> str:
        # If the restart overtakes this command's completion, the next gateway runs it again.
        await self._gateway.call("restart", {"key": call.id})
        return "Restarting. Work in flight carries on."

    async def _gateway_lines(self) -> list[str]:
        status = await self._gateway.call("status", {})
        live = format_count(sum(bool(view.pid) for view in self._gateway.sessions()), "live agent")
        lines = ["", f"Gateway: up {format_duration(time.time() - status['started_at'])}, {live}"]
        problems = [f"{c['name']}: {c['problem']}" for c in status["channels"] if c["problem"]]
        problems += [f"{name}: {error}" for name, error in status["plugin_errors"].items()]
        problems += filter(None, [status["config_error"], status["host_error"]])
        if failed := status["outbox"]["failed"]:
            problems.append(f"{format_count(failed, 'message')} undelivered: see gateway outbox")
        return lines + [f"⚠️ {escape(problem)}" for problem in problems]
