"""/rules: what "Always allow" has saved for this agent and project."""

from gateway.api import (
    Button,
    Command,
    CommandCall,
    Extension,
    Gateway,
    Reply,
    UserError,
    code,
    escape,
    in_rows,
)

_PAGE = 12


class RulesCommand(Extension):
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self.commands = [
            Command("rules", "What is always allowed in this project", self.rules),
            Command("unrule", "", self.remove),
        ]

    async def rules(self, call: CommandCall) -> Reply:
        session = call.session
        rules = await self._gateway.call("rules.list", {"session": session.id})
        where = f"{code(session.agent)} in **{escape(session.project)}**"
        if not rules:
            return Reply(f"No rules are saved for {where}. “Always allow” on a request saves one.")
        pages = [str(page) for page in range(1, -(-len(rules) // _PAGE) + 1)]
        if (call.text or "1") not in pages:
            raise UserError(f"/rules takes only the number of a page, up to {pages[-1]}.")
        page = int(call.text or "1")
        shown = list(enumerate(rules, 1))[(page - 1) * _PAGE : page * _PAGE]
        lines = [f"Always allowed for {where}:", ""]
        lines += [f"{n}. {escape(r['covers'])} ({escape(r['saved_by'])})" for n, r in shown]
        buttons = in_rows([Button(f"Remove {n}", f"/unrule {r['id']}") for n, r in shown], 3)
        if page < len(pages):
            buttons += ((Button("More", f"/rules {page + 1} @{session.id}"),),)
        return Reply("\n".join(lines), buttons)

    async def remove(self, call: CommandCall) -> Reply:
        if not call.admin:
            raise UserError("Only an admin may remove a rule.")
        if not (call.text.isdecimal() and len(call.text) < 16):
            raise UserError("Use a button of /rules to remove a rule.")
        rule = await self._gateway.call("rules.remove", {"rule": int(call.text)})
        return Reply(f"No longer always allowed: {escape(rule['covers'])}.")
