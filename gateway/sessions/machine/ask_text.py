"""How an approval, a question or a plan looks in the chat."""

from gateway.base.markdown import escape, shorten
from gateway.contract.agent_events import Question
from gateway.contract.messages import Button, Buttons, in_rows
from gateway.sessions.machine.state import Ask

_MAX_OPTIONS = 12


def question(ask: Ask) -> Question | None:
    """The question now shown, if this is a set of questions."""
    questions = ask.asked.questions
    return questions[len(ask.answers)] if len(ask.answers) < len(questions) else None


def text(ask: Ask) -> str:
    """The ask without its instructions, which is how it stays in the chat once it is closed."""
    asked = ask.asked
    if shown := question(ask):
        count = len(asked.questions)
        position = f" ({len(ask.answers) + 1} of {count})" if count > 1 else ""
        details = [
            f"- **{escape(option.strip())}**: {escape(detail)}"
            for option, detail in zip(shown.options, shown.details, strict=False)
            if detail
        ]
        if more := shown.options[_MAX_OPTIONS:]:
            details.append(f"More choices, to be typed: {escape(shorten(', '.join(more), 1500))}")
        return "\n".join([f"❓ {escape(shown.text)}{position}", *details])
    if asked.kind == "plan":
        return "📋 **Go ahead with this plan?**"
    who = " (for a sub-agent)" if asked.background else ""
    return f"🔐 **{escape(asked.title.strip())}**{who}\n\n{asked.detail}".strip()


def with_instructions(ask: Ask, private: bool) -> str:
    write = "type" if private else "reply to this with"  # In a group the bot gets only replies.
    if shown := question(ask):
        choose = "Choose any and press Done, or " if shown.several else "Choose one, or "
        hint = f"{choose + write if shown.options else write.capitalize()} your answer."
    elif ask.asked.kind == "plan":
        hint = f"Or {write} what should change."
    else:
        hint = f"“Allow for session” covers {escape(ask.asked.scope)}." if ask.asked.scope else ""
    return f"{text(ask)}\n\n{hint}".strip()


def buttons(ask: Ask, session: str) -> Buttons:
    def button(label: str, choice: object) -> Button:
        return Button(shorten(label, 60), f"/answer {session} {ask.token} {choice}")

    if shown := question(ask):
        options = [
            button(f"✓ {option}" if number in ask.picked else option, number)
            for number, option in enumerate(shown.options[:_MAX_OPTIONS])
        ]
        width = -(-len(options) // 4) or 1
        rows = in_rows(options, width)
        done = (button("Done", "done"),) if shown.several else ()
        return (*rows, (*done, button("Skip", "deny")))
    if ask.asked.kind == "plan":
        plain = (button("Approve", "allow"), button("Keep planning", "deny"))
        with_edits = (button("Approve and accept edits", "allow-edits"),)
        return (plain, with_edits) if ask.asked.offers_edits else (plain,)
    for_session = (button("Allow for session", "allow-session"),) if ask.asked.scope else ()
    return ((button("Allow", "allow"), *for_session, button("Deny", "deny")),)
