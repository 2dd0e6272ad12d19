"""Commands that explain, report, or act on the gateway itself."""

import time

from gateway.app.core import Core
from gateway.app.reloading import Reloader
from gateway.base.markdown import code, escape
from gateway.base.wording import counted, span
from gateway.contract.backend import Capability
from gateway.contract.extension import Command, CommandCall, Extension, Reply, UserError
from gateway.store import facts, history, outbox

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
    def __init__(self, core: Core, reloader: Reloader) -> None:
        self._core, self._reloader = core, reloader
        self.commands = [
            Command("help", "List the commands", self.help),
            Command("start", "", self.help),
            Command("status", "What this session is doing", self.status),
            Command("usage", "Tokens and cost of this session", self.usage),
            Command("reload", "Apply the config file", self.reload, admin=True),
            Command("restart", "Restart the gateway; agents work on", self.restart, admin=True),
        ]

    async def help(self, call: CommandCall) -> Reply:
        runner = await self._core.registry.get(call.session.id)
        lines = ["Write to the agent as you would at the terminal.", ""]
        lines += [
            f"/{escape(command.name)}: {escape(command.description)}"
            for command in self._core.extensions.commands.values()
            if command.description and (call.admin or not command.admin)
        ]
        lines += ["", "Any other /command goes to the agent."]
        if missing := [w for c, w in _MISSING.items() if c not in runner.policy.capabilities]:
            lines.append(f"This agent cannot {', '.join(missing)}.")
        return Reply("\n".join(lines))

    async def status(self, call: CommandCall) -> Reply:
        core, view = self._core, call.session
        runner = await core.registry.get(view.id)
        state = runner.state
        busy = f" for {span(time.time() - state.busy_since)}" if state.busy_since else ""
        lines = [
            f"**{escape(runner.session.title or 'New session')}** {code(view.id)}",
            f"State: {view.state}{busy}",
            f"Agent: {code(view.agent)} · model {code(runner.peek().model or 'default')}"
            f" · permissions {code(view.permissions)}",
            f"Workspace: {code(str(view.workspace))}",
        ]
        if view.background:
            lines.append(f"{counted(len(view.background), 'background task')}: /tasks")
        if state.held:
            lines.append(f"{counted(len(state.held), 'message')} waiting: /queue")
        if state.process and state.process.permissions != view.permissions:
            lines.append(f"The running agent still has {code(state.process.permissions)}.")
        if view.restart_pending:
            lines.append("New settings apply when the work under way is done.")
        if call.admin and call.private:
            lines += await self._gateway_lines()
        return Reply("\n".join(lines))

    async def usage(self, call: CommandCall) -> str:
        runner = await self._core.registry.get(call.session.id)
        if Capability.USAGE not in runner.policy.capabilities:
            raise UserError("This agent does not report its usage.")
        used = await self._core.db.read(history.usage_of, runner.id)
        cost = f", ${used['cost_usd']:.2f} by the agent's estimate" if used["cost_usd"] else ""
        return (
            f"This session: {counted(used['turns'], 'turn')}, {used['input_tokens']:,} tokens in, "
            f"{used['output_tokens']:,} out{cost}."
        )

    async def reload(self, call: CommandCall) -> str:
        report = await self._reloader.reload()
        counts = ", ".join(f"{len(report[k])} {k}" for k in ("restarted", "deferred", "skipped"))
        return f"Reloaded: {', '.join(report['changes']) or 'no change'}. Agents: {counts}."

    async def restart(self, call: CommandCall) -> str:
        # If the restart overtakes this command's completion, the next gateway runs it again.
        if await self._core.db.read(facts.get, "restart", "request") != call.id:
            await self._core.db.write(facts.put, "restart", "request", call.id)
            self._core.end("restart")
        return "Restarting. Work in flight carries on."

    async def _gateway_lines(self) -> list[str]:
        core = self._core
        live = counted(len(core.supervisor.seated), "live agent")
        lines = ["", f"Gateway: up {span(time.time() - core.started_at)}, {live}"]
        problems = [f"{n.name}: {n.problem}" for n in core.channels.configured() if n.problem]
        problems += [
            f"{n}: {p.error}" for n, p in core.context.plugins.installed.items() if p.error
        ]
        problems += filter(None, [core.config_error, core.keeper.problem])
        if failed := (await core.db.read(outbox.counts))["failed"]:
            problems.append(f"{counted(failed, 'message')} undelivered: see gateway outbox")
        return lines + [f"⚠️ {escape(problem)}" for problem in problems]
