"""/review: a read-only child looks at a session's changes, and its findings go to the chat."""

from gateway.api import (
    Button,
    ChildReport,
    ChildSpec,
    Command,
    CommandCall,
    Gateway,
    Reply,
    SessionOrigin,
    ToAgent,
    UserError,
    choice_buttons,
    code,
    unknown_name,
)
from gateway_delegation import changes, prompts
from gateway_delegation.limits import Limits
from gateway_delegation.starting import Starter

#: How the origin of a reviewer begins.
ORIGIN = "delegation:review:"


class Review:
    def __init__(self, gateway: Gateway, limits: Limits) -> None:
        self._gateway, self._starter = gateway, Starter(gateway, limits)
        self._sessions, self._children = gateway.session_manager, gateway.children
        self.commands = [
            Command("review", "Have another agent review this session's changes", self.start),
            Command("findings", "", self.hand_over),
        ]

    async def start(self, call: CommandCall) -> Reply | ToAgent:
        session, agents = await self._sessions.get(call.session.id), self._gateway.agents
        candidates = self._candidates(call)
        if not call.text and len(candidates) > 1:
            return Reply("Who is to review?", choice_buttons(call, "review", candidates))
        agent, *focus = call.text.split(maxsplit=1) or candidates
        if agent not in agents:
            if "review" in session.details.commands:
                return ToAgent(f"/review {call.text}")
            raise UserError(unknown_name("agent", agent, agents).capitalize())
        patch = await changes.of_session(self._gateway, session)
        request = await prompts.review(session, patch, "".join(focus))
        spec = ChildSpec(agent=agent, name="review", read_only=True)
        origin = SessionOrigin(key=ORIGIN + call.id, cause="/review")
        reviewer = await self._starter.start(session.id, spec, request, call.sender, origin)
        text = f"🔎 {code(agent)} is reviewing the changes, read-only."
        if reviewer.view.machine != session.view.machine:
            text += " It runs on another machine, and so sees only the patch."
        return Reply(text, silent=True)

    async def show(self, report: ChildReport) -> None:
        reviewer = (await self._sessions.get(report.child)).view
        author = (await self._sessions.get(report.parent or "")).view
        if report.outcome == "done" and report.text:
            button = Button(f"Hand to {author.agent}", f"/findings {reviewer.id} @{author.id}")
            text, buttons = (
                f"🔎 **Review by {code(reviewer.agent)}**\n\n{report.text}",
                ((button,),),
            )
            reply = Reply(text, buttons, session=author.id)
        else:
            how = "was stopped" if report.outcome == "interrupted" else "failed"
            reply = Reply(f"⚠️ The review by {code(reviewer.agent)} {how}.", session=author.id)
        await self._gateway.post(author.address, reply, key=report.id)

    async def hand_over(self, call: CommandCall) -> ToAgent:
        if all(child.id != call.text for child in await self._children.of(call.session.id)):
            raise UserError(prompts.REVIEW_GONE)
        reviewer = await self._sessions.get(call.text)
        return ToAgent(await prompts.findings(reviewer), queued=True)

    def _candidates(self, call: CommandCall) -> list[str]:
        """With no other agent, a fresh session of the same one is a second opinion too."""
        own = self._gateway.agents.get(call.session.agent)
        agents = [agent for agent in self._gateway.agents if agent != call.session.agent]
        delegates = [agent for agent in agents if own and agent in own.delegates]
        return delegates or agents or [call.session.agent]
