"""What a sandbox's chats are to be told."""

import json
import uuid
from dataclasses import dataclass

from gateway.base.markdown import code, code_block, escape
from gateway.config.model import Config
from gateway.sandboxes.plan import Plan

#: How many refused addresses are told of while one sandbox runs.
MAX_REFUSALS = 10


@dataclass(frozen=True, slots=True)
class Notice:
    """An event. A chat hears of each `subject` once."""

    plan: Plan
    subject: str
    text: str  #: Markdown.


def warning(plan: Plan, text: str) -> Notice:
    return Notice(plan, text, f"⚠️ Confining {code(plan.agent)}: {escape(text)}")


def ended(plan: Plan, why: str) -> Notice:
    """`why` is Markdown. Each such end is told of."""
    which = f"The sandbox of {code(plan.agent)} in {code(str(plan.folder))}"
    which += f" on the machine {code(plan.machine)}" if plan.machine else ""
    return Notice(plan, uuid.uuid4().hex, f"⚠️ {which} has ended, with any service in it. {why}")


def refusal(config: Config, plan: Plan, address: str) -> Notice:
    """It gives the whole line, so that pasting it loses no key that is there already."""
    written = config.source["agents"].get(plan.agent, {}).get("confine")
    table = dict(written) if isinstance(written, dict) else {}
    table["network"] = [*table.get("network", ()), address]
    keys = ", ".join(f"{key} = {json.dumps(v, ensure_ascii=False)}" for key, v in table.items())
    text = (
        f"🔒 The sandbox refused a connection to {code(address)}. To allow it, put this under "
        f"{code(f'[agents.{plan.agent}]')} in the config:\n{code_block(f'confine = {{ {keys} }}')}"
    )
    return Notice(plan, address, text)


def too_many_refusals(plan: Plan) -> Notice:
    text = "🔒 The sandbox has refused more addresses. The gateway's log names them."
    return Notice(plan, "more", text)
