"""How an approval, a question or a plan looks in the chat."""

import re
from collections.abc import Iterable, Iterator, Sequence

from gateway.base.markdown import code, escape, shorten
from gateway.contract.agent_events import Question
from gateway.contract.messages import Button, Buttons
from gateway.kit.previews import one_line
from gateway.sessions.machine import saved_rules
from gateway.sessions.machine.state import Ask
from gateway.sessions.machine.step import Step

MAX_OPTIONS = 12
_GIST = 80
_BLOCK = re.compile(r"^(?P<fence>`{3,})(?P<language>\w*)\n(?P<text>.*?)\n(?P=fence)$", re.M | re.S)


def question(ask: Ask) -> Question | None:
    """The question now shown, if this is a set of questions."""
    questions = ask.asked.questions
    return questions[len(ask.answers)] if len(ask.answers) < len(questions) else None


def text(ask: Ask, project: str = "") -> str:
    """One ask, without its instructions."""
    asked, where = ask.asked, f" · {escape(project)}" if project else ""
    if shown := question(ask):
        details = [
            f"- **{escape(option.strip())}**: {escape(detail)}"
            for option, detail in zip(shown.options, shown.details, strict=False)
            if detail
        ]
        if more := shown.options[MAX_OPTIONS:]:
            details.append(f"More choices, to be typed: {escape(shorten(', '.join(more), 1500))}")
        return "\n".join([_heading(ask, shown) + where, *_asker(ask), *details])
    if asked.kind == "plan":
        return "\n".join([f"📋 **Go ahead with this plan?**{where}", *_asker(ask)])
    heading = f"**{ask.number}. " if ask.number else "🔐 **"
    heading += f"{escape(asked.title.strip())}**{where}"
    return "\n\n".join(["\n".join([heading, *_asker(ask)]), asked.detail]).strip()


def card(step: Step, asks: Sequence[Ask]) -> str:
    """The open asks of one card, with what its buttons would do."""
    project, ask = step.policy.project, asks[0]
    write = "type" if step.state.private else "reply to this with"  # A group's bot gets no other.
    if shown := question(ask):
        choose = "Choose any and press Done, or " if shown.several else "Choose one, or "
        hints = [f"{choose + write if shown.options else write.capitalize()} your answer."]
    elif ask.asked.kind == "plan":
        hints = [f"Or {write} what should change."]
    else:
        hints = list(_approval_hints(step, asks))
    if len(asks) == 1 and not ask.number:
        return "\n\n".join([text(ask, project), "\n".join(hints)])
    heading = f"🔐 **{len(asks)} requests**" if len(asks) > 1 else "🔐 **1 request left**"
    return "\n\n".join([f"{heading} · {escape(project)}", *map(text, asks), "\n".join(hints)])


def settled(asks: Sequence[Ask], outcome: str) -> str:
    """What stays in the chat of asks that were closed together."""
    if shown := question(asks[0]):
        return f"{_heading(asks[0], shown)}\n{outcome}"
    if asks[0].asked.kind == "plan":
        return f"📋 Go ahead with this plan?\n{outcome}"
    return "\n".join([outcome, *map(gist, asks)])


def gist(ask: Ask) -> str:
    """An approval in one line: its title, and its command or else how its detail begins."""
    title, detail = escape(ask.asked.title.strip()), ask.asked.detail
    blocks = sorted(_BLOCK.finditer(detail), key=lambda block: block["language"] != "sh")
    opening = detail.partition("\n")[0]
    # Markdown cannot be cut short, so the opening line is kept whole or not at all.
    usable = 0 < len(opening) <= 2 * _GIST and not opening.startswith("```")
    if blocks and (blocks[0]["language"] == "sh" or not usable):
        return f"{title}: {code(one_line(blocks[0]['text'], _GIST))}"
    return f"{title}: {opening.removesuffix(':')}" if usable else title


def listed(phrases: Iterable[str]) -> str:
    return escape("; ".join(dict.fromkeys(phrases)))


def buttons(step: Step, asks: Sequence[Ask]) -> Buttons:
    """For the open asks of one card."""
    session, card = step.record.id, asks[0].card

    def button(label: str, choice: object, token: str = card) -> Button:
        return Button(shorten(label, 60), f"/answer {session} {token} {choice}")

    rows = [[button(*choice) for choice in row] for row in choices(step, asks)]
    if len(asks) > 1:
        for label, choice in ("Allow", "allow"), ("Deny", "deny"):
            rows.append([button(f"{label} {ask.number}", choice, ask.token) for ask in asks])
    if any(ask.asked.full_detail for ask in asks):
        rows.append([Button("Show all", f"/request {session} {card}")])
    return tuple(map(tuple, rows))


def choices(step: Step, asks: Sequence[Ask]) -> list[list[tuple[str, str]]]:
    """The answers to all of these asks at once, as rows of a label and a word each.

    Two of these labels side by side are as much as a phone shows in full.
    """
    ask = asks[0]
    if shown := question(ask):
        options = [
            (f"✓ {option}" if number in ask.picked else option, str(number))
            for number, option in enumerate(shown.options[:MAX_OPTIONS])
        ]
        width = -(-len(options) // 4) or 1
        rows = [options[i : i + width] for i in range(0, len(options), width)]
        return [*rows, [*([("Done", "done")] if shown.several else []), ("Skip", "deny")]]
    if ask.asked.kind == "plan":
        plain = [("Approve", "allow"), ("Keep planning", "deny")]
        with_edits = [("Approve and accept edits", "allow-edits")]
        return [plain, with_edits] if ask.asked.offers_edits else [plain]
    longer = []
    if any(ask.asked.scope for ask in asks):
        longer.append(("Allow for session", "allow-session"))
    if saved_rules.offered(step, asks):
        longer.append(("Always allow", "allow-always"))
    return [row for row in ([("Allow", "allow"), ("Deny", "deny")], longer) if row]


def _heading(ask: Ask, shown: Question) -> str:
    count = len(ask.asked.questions)
    position = f" ({len(ask.answers) + 1} of {count})" if count > 1 else ""
    return f"❓ {escape(shown.text)}{position}"


def _asker(ask: Ask) -> list[str]:
    if name := one_line(ask.asked.agent, _GIST):
        return [f"For the sub-agent “{escape(name)}”"]
    return ["For a sub-agent"] if ask.asked.background else []


def _approval_hints(step: Step, asks: Sequence[Ask]) -> Iterator[str]:
    if len(asks) > 1:
        yield f"A button with no number answers {'both' if len(asks) == 2 else 'them all'}."
    if scopes := listed(ask.asked.scope for ask in asks if ask.asked.scope):
        yield f"“Allow for session” covers {scopes}."
    if rules := listed(rule.covers for rule in saved_rules.offered(step, asks)):
        yield f"In {escape(step.policy.project)}, “Always allow” covers {rules}."
    yield "Reply to this to deny with a reason."
