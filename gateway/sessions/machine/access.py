"""The one access check of a session. `enforce` ends every step, before any message is released.

A session notes on whose word it may do what it may, and `enforce` compares that with what those
people may choose now. So a way into a session needs no check of its own: it only says who it is.
"""

from collections.abc import Callable
from dataclasses import replace

from gateway.base.markdown import code
from gateway.contract.agent_events import Asked
from gateway.contract.extension import UserError
from gateway.contract.messages import Sender
from gateway.contract.settings import Permissions, is_looser
from gateway.sessions.machine import lifecycle, prompts, stale
from gateway.sessions.machine.step import Step
from gateway.sessions.message import Message
from gateway.sessions.rights import AGENT_IS_RESTRICTED, LESS_CONFINED, OPERATOR_ID, Rights
from gateway.sessions.staleness import DISCARDED, NOT_THEIRS


def enforce(step: Step) -> None:
    rights = step.rights
    _refuse_messages(step, rights)
    _end_barred_work(step, rights)
    if any(map(rights.bars, step.state.grantors)):
        _withdraw_grants(step, "someone who pressed it is no longer allowed")
    if not rights.may_choose(_chooser(step), step.permissions):
        _post_limit(step, step.permissions, rights.limit)
        step.set_permissions(rights.limit)


def agent_is_shared(step: Step) -> bool:
    """Whether everybody in the chat may use the agent, as they may if an admin chose it."""
    return step.rights.may_use_agent(_chooser(step))


def is_open_to(step: Step, user: str | None) -> bool:
    return step.rights.is_admin(user) or agent_is_shared(step)


# Who it is


def submit(
    step: Step, message: Message, author: str, title: str = "", *, announce_delay: bool = True
) -> None:
    prompts.require_room(step, message)
    _enter_with(step, message)
    prompts.submit(step, message, author, title, announce_delay=announce_delay)


def decide_parked(step: Step, token: str, run: bool, by: Sender, admin: bool) -> None:
    message = stale.find(step, token)
    if not admin and message.sender and message.sender.id != by.id:
        raise UserError(NOT_THEIRS)
    if run:
        _enter_with(step, message)
        stale.unpark(step, message)
    else:
        stale.drop(step, message, "refused", DISCARDED)


def _enter_with(step: Step, message: Message) -> None:
    """A message for a session that its chat is not on is a way into that session."""
    if message.sender and not step.current and not step.rights.bars(message.sender):
        try:
            enter(step, message.sender.id, step.rights)
        except UserError as why:
            what = f"“{message.excerpt}” was not run in {message.sender.name}'s earlier session."
            raise UserError(f"{what} {why}") from None


def enter(step: Step, user: str, rights: Rights) -> None:
    """A person takes up a session that the chat was not on. It goes on with their rights."""
    state = step.state
    if not rights.may_use_agent(user):
        raise UserError(AGENT_IS_RESTRICTED)
    state.chosen_by = user
    # Grants that an earlier release stored name nobody.
    unnamed = {step.record.owner} if state.grants else set()
    grantors = {grantor.id for grantor in state.grantors} or unnamed
    if grantors - {user} and not rights.is_admin(user):
        _withdraw_grants(step, "someone else pressed it")


def choose_permissions(
    step: Step, permissions: Permissions, by: Sender | None, admin: bool
) -> None:
    _require_within_ceiling(step, permissions)
    if admin:
        step.state.chosen_by = _user(step, by, admin)
    elif all(is_looser(permissions, than) for than in (step.rights.limit, step.permissions)):
        raise UserError("Only an admin may loosen permissions.")
    step.state.answered_by = None
    step.set_permissions(permissions)


def answer(
    step: Step, token: str, choice: str | None, by: Sender, admin: bool, take: Callable[[], str]
) -> str:
    """Around `take`, which answers an ask. Approving a plan ends plan mode, and grants last."""
    state, rights, user = step.state, step.rights, _user(step, by, admin)
    kind = next((ask.asked.kind for ask in state.asks.values() if ask.token == token), None)
    ends_planning = kind == "plan" and choice in ("allow", "allow-edits")
    if ends_planning and step.permissions == "plan" and not rights.may_choose(user, "ask"):
        raise UserError("This chat is limited to plan mode, so only an admin may approve a plan.")
    if ends_planning and choice == "allow-edits" and not rights.may_choose(user, "accept-edits"):
        raise UserError("Only an admin may let this session accept edits. Press Approve instead.")
    if ends_planning:
        _require_within_ceiling(step, "accept-edits" if choice == "allow-edits" else "ask")
    if choice == "allow-always" and not admin:
        raise UserError("Only an admin may press “Always allow”. Allow it for now instead.")
    verdict = take()
    if ends_planning or choice == "allow-session":
        state.answered_by = user
    if choice == "allow-session" and user != OPERATOR_ID:
        state.grantors = [*(other for other in state.grantors if other.id != by.id), by]
    return verdict


def within_rights(step: Step, asked: Asked) -> Asked:
    """An ask offers no mode above the ceiling, or that a private chat's reader may not choose."""
    if is_looser("accept-edits", step.record.ceiling.cap("bypass")):
        return replace(asked, offers_edits=False)
    person = step.state.requester
    if step.state.private and person and not step.rights.may_choose(person.id, "accept-edits"):
        return replace(asked, offers_edits=False)
    return asked


def mode_changed(step: Step, permissions: Permissions) -> None:
    """The agent has changed its mode. A looser one is the choice of whoever's answer led to it."""
    state = step.state
    if is_looser(permissions, step.permissions) and (user := state.answered_by) is not None:
        state.answered_by = None
        if not step.rights.may_choose(user, permissions):
            _post_limit(step, permissions, step.permissions)
            return
        if is_looser(permissions, step.rights.limit):
            state.chosen_by = user
    step.set_permissions(permissions)


def _require_within_ceiling(step: Step, permissions: Permissions) -> None:
    if (most := step.record.ceiling.cap(permissions)) != permissions:
        raise UserError(f"This session is a child, and may have no looser mode than {most}.")


def _user(step: Step, by: Sender | None, admin: bool) -> str:
    """A plugin may lend the operator's rights to somebody who is no admin."""
    return by.id if by and (not admin or step.rights.is_admin(by.id)) else OPERATOR_ID


def _chooser(step: Step) -> str | None:
    """A fork or a thread begins with copied settings, on the word of whoever began it."""
    return step.record.owner if step.state.chosen_by is None else step.state.chosen_by


# What follows


def _refuse_messages(step: Step, rights: Rights) -> None:
    state = step.state
    for message in [*state.held, *state.deferred, *state.parked]:
        if why := _refusal(step, rights, message):
            step.post(f"⚠️ Not run. {why}\n{prompts.quoted([message])}")
            stale.drop(step, message, "refused", f"Not run. {why}")


def _refusal(step: Step, rights: Rights, message: Message) -> str | None:
    if not step.record.ceiling.admits(step.policy.confine):
        return LESS_CONFINED
    if not message.sender:
        return None
    if rights.bars(message.sender):
        return "Its sender is no longer allowed."
    if rights.is_admin(message.sender.id):
        return None
    if not agent_is_shared(step):
        return f"{AGENT_IS_RESTRICTED} /new begins a session with the usual one."
    if message.command and message.text.split()[0][1:].lower() in rights.admin_commands:
        return "Only an admin may use that command."
    return None


def _end_barred_work(step: Step, rights: Rights) -> None:
    state = step.state
    if any(rights.bars(task.requester) for task in state.tasks.values()):
        lifecycle.end(step, "revoked")
    elif not rights.bars(state.requester):
        return
    elif not (state.turn or state.in_flight):
        state.requester = None  # Or the operator's next prompt would count as theirs.
    else:
        prompts.interrupt_turn(step, "⏹ Stopped: this was for someone who is no longer allowed.")


def _withdraw_grants(step: Step, why: str) -> None:
    """The agent keeps grants of its own, which only end with its process."""
    state = step.state
    state.grants, state.grantors = [], []
    if state.process:
        state.process.grants_withdrawn = True
    step.post(f"“Allow for session” no longer holds here, because {why}.", silent=True)


def _post_limit(step: Step, refused: Permissions, instead: Permissions) -> None:
    step.post(f"🔒 Permissions here are {code(instead)}: only an admin may choose {code(refused)}.")
