"""/handoff: another agent carries on from the stored history."""

from gateway.api import (
    Command,
    CommandCall,
    Gateway,
    Reply,
    SessionOrigin,
    ToAgent,
    UserError,
    choice_buttons,
    code,
)
from gateway_delegation import prompts

_CARRY_ON = (
    "Carry on where the other agent left off, after a look at the files as they are now. "
    "If nothing is left to do, say briefly where things stand."
)


class Handoff:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._sessions = gateway, gateway.session_manager
        self.command = Command("handoff", "Have another agent carry this work on", self.run)

    async def run(self, call: CommandCall) -> Reply | ToAgent:
        if not call.text:
            agents = [name for name in self._gateway.agents if name != call.session.agent]
            if not agents:
                raise UserError("There is no other agent. Add one under [agents] in the config.")
            return Reply("Who is to carry on?", choice_buttons(call, "handoff", agents))
        agent, *words = call.text.split(maxsplit=1)
        origin = SessionOrigin(key=call.id, cause="/handoff", owner=call.sender.id)
        old, new = call.session, await self._sessions.hand_off(call.session.id, origin, agent)
        text = f"🤝 {code(agent)} carries on, with the recent history. /sessions leads back."
        if new.view.machine != old.machine:
            text += f"\n⚠️ The files do not follow: it works in {code(prompts.folder(new.view))}."
        await self._gateway.post(old.address, Reply(text, silent=True, session=new.id), key=call.id)
        return ToAgent(words[0] if words else _CARRY_ON)
