"""The rules of "Always allow", which hold for an agent in a project.

No agent is given them. It goes on asking, and a request that they cover is allowed with no card.
So saving or removing a rule takes effect at the next request, with no restart.
"""

from collections.abc import Iterable

from gateway.contract.agent_events import LastingRule
from gateway.contract.extension import UserError
from gateway.contract.messages import Sender
from gateway.contract.settings import is_looser
from gateway.sessions.events import RuleSaved
from gateway.sessions.machine.state import Ask
from gateway.sessions.machine.step import Step

MAX_RULES = 100  #: For one agent in one project.


def apply_here(step: Step) -> bool:
    """Not in plan mode, nor in a group that an admin has made stricter than the config.

    In a child, only if its parent has the very same rules.
    """
    if step.record.ceiling.saved_rules_of not in (None, step.policy.saved_rules_of):
        return False
    process = step.state.process
    planning = "plan" in (step.permissions, process.permissions if process else None)
    return not (planning or is_looser(step.policy.permissions, step.rights.limit))


def offered(step: Step, asks: Iterable[Ask]) -> list[LastingRule]:
    """What "Always allow" would save for these requests."""
    rules = {r.key: r for ask in asks if ask.asked.kind == "approval" for r in ask.asked.lasting}
    return list(rules.values()) if rules and apply_here(step) else []


def cover(step: Step, ask: Ask) -> bool:
    rules = offered(step, [ask])
    return bool(rules) and all(rule.key in step.saved_rules for rule in rules)


def save(step: Step, asks: Iterable[Ask], by: Sender) -> None:
    new = [rule for rule in offered(step, asks) if rule.key not in step.saved_rules]
    if len(step.saved_rules) + len(new) > MAX_RULES:
        raise UserError(f"A project can have {MAX_RULES} rules. Remove some with /rules first.")
    step.saved_rules |= {rule.key for rule in new}
    step.effects += [RuleSaved(rule, by.name) for rule in new]
