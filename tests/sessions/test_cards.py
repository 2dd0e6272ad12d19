"""Approvals in the chat: shared cards, rings, saved rules, and denying with a reason."""

from dataclasses import replace
from functools import partial

import pytest

from gateway.api import (
    Answer,
    Asked,
    AskWithdrawn,
    Capability,
    Interrupt,
    LastingRule,
    ModeChanged,
    Prompt,
    UserError,
)
from gateway.sessions import views
from gateway.sessions.events import Settled
from gateway.sessions.machine import access, asks, cards, denials, saved_rules
from gateway.sessions.message import Message
from gateway.sessions.rights import Rights
from gateway.store.outbox import OutboxMessage
from tests.sessions.simulation import FIRST, HOUR, MINUTE, SECOND


@pytest.fixture(autouse=True)
def _at_work_for_a_guest(sim):
    sim.rights = Rights(admins=(FIRST.id,), limit="ask")
    sim.begin_turn(sender=SECOND, private=True)


def run(name, *rules, **fields):
    lasting = tuple(LastingRule(rule, f"any {rule}") for rule in rules)
    return Asked(name, "approval", "Run", f"```sh\n{name}\n```", lasting=lasting, **fields)


def ask(sim, *requests):
    """Returns the newest card, as it was posted."""
    for asked in requests:
        sim.hear(asked)
        sim.wait(0.02)
    sim.wait(cards.GATHER)
    return next(reversed(posted(sim)), None)


def posted(sim):
    return [message for message in sim.of(OutboxMessage) if message.buttons and not message.edits]


def now_shown(sim, card):
    return [card, *(message for message in sim.of(OutboxMessage) if message.edits == card.key)][-1]


def labels(card):
    return [[button.label for button in row] for row in card.buttons]


def press(sim, card, label, by=FIRST):
    (data,) = (button.data for row in card.buttons for button in row if button.label == label)
    token, choice = data.split()[2:]

    def answer(step):
        take = partial(asks.pressed, step, token, choice, by, by == FIRST)
        access.answer(step, token, choice, by, by == FIRST, take)

    sim.do(answer)


def reply(sim, card, words, by=SECOND, plain=True):
    message = Message(key="reply", text=words, words=words, sender=by, private=True)
    sim.do(denials.submit_reply, card.key, message, plain)


def answers(sim):
    return [(answer.id, answer.decision) for answer in sim.of(Answer)]


def rings(sim):
    return [m.text for m in sim.of(OutboxMessage) if not (m.silent or m.edits)]


def test_a_card_says_where_who_and_how_far_and_then_shrinks(sim):
    card = ask(sim, run("make", "build", scope="this make", agent="*tidy*", full_detail="all"))
    assert card.text == (
        f"🔐 **Run** · {sim.policy.project}\nFor the sub-agent “\\*tidy\\*”\n\n```sh\nmake\n```\n\n"
        "“Allow for session” covers this make.\n"
        f"In {sim.policy.project}, “Always allow” covers any build.\n"
        "Reply to this to deny with a reason."
    )
    assert labels(card) == [["Allow", "Deny"], ["Allow for session", "Always allow"], ["Show all"]]
    press(sim, card, "Allow", SECOND)
    settled = now_shown(sim, card)
    assert (settled.text, settled.buttons) == ("✅ Allowed by second\nRun: `make`", ())


def test_requests_that_arrive_together_share_a_card_and_are_each_closed_once(sim):
    card = ask(sim, run("a"), run("b", scope="b", rules=("B",)), run("c"), run("d"))
    assert rings(sim) == [card.text] and all(button.fits for row in card.buttons for button in row)
    press(sim, card, "Deny 3")
    sim.hear(AskWithdrawn("d"))
    assert labels(now_shown(sim, card))[-2:] == [["Allow 1", "Allow 2"], ["Deny 1", "Deny 2"]]
    with pytest.raises(UserError, match="expired"):
        press(sim, card, "Allow 3")
    press(sim, card, "Allow for session")
    with pytest.raises(UserError, match="expired"):
        press(sim, card, "Deny")
    assert answers(sim) == [("c", "deny"), ("a", "allow"), ("b", "allow-session")]
    assert now_shown(sim, card).text.split("\n\n") == [
        "🚫 Denied by first\nRun: `c`",
        "Expired. No longer needed.\nRun: `d`",
        "✅ Allowed for this session by first\nRun: `a`\nRun: `b`",
    ]
    assert (sim.state.grants, sim.state.settled_on_cards) == (["B"], {})


def test_a_press_answers_nothing_that_came_after_its_card(sim):
    first = ask(sim, run("a"), run("b"))
    second = ask(sim, run("late"))
    sim.hear(run("unshown"))
    press(sim, first, "Allow")
    assert answers(sim) == [("a", "allow"), ("b", "allow")]
    assert "late" in second.text and rings(sim) == [first.text]


def test_many_or_long_requests_take_several_cards_and_one_ring_and_one_reminder(sim):
    ask(sim, *(run(f"short-{n}") for n in range(5)), run("x" * 1500), run("y" * 1500))
    assert [card.text.count("```sh") for card in posted(sim)] == [4, 2, 1]
    sim.wait(25 * HOUR)
    assert [text[0] for text in rings(sim)[:3]] == ["🔐", "🔔", "N"]
    assert len(sim.told("Nobody answered")) == 1 and len(answers(sim)) == 7


def test_a_request_right_after_an_answer_rings_only_if_nobody_is_looking(sim):
    press(sim, ask(sim, run("a")), "Allow")
    press(sim, ask(sim, run("b")), "Allow")
    unnoticed = ask(sim, run("c"))
    assert len(rings(sim)) == 1
    sim.wait(2 * MINUTE)
    assert rings(sim)[1:] == ["🔔 Still waiting for your answer: Run"]
    press(sim, unnoticed, "Allow")
    sim.wait(cards.WATCHED_FOR + 1)
    press(sim, later := ask(sim, run("d")), "Allow")
    sim.end_turn()
    sim.wait(1)
    sim.begin_turn()
    assert not later.silent and not ask(sim, run("e")).silent


def test_always_allow_is_an_admins_and_covers_only_requests_whose_every_rule_is_saved(sim):
    card, waiting = ask(sim, run("a", "test")), ask(sim, run("b", "test"))
    with pytest.raises(UserError, match="Only an admin"):
        press(sim, card, "Always allow", SECOND)
    press(sim, card, "Always allow")
    assert "saved rule" in now_shown(sim, waiting).text
    told = len(sim.of(OutboxMessage))
    sim.hear(run("c", "test"))
    assert sim.phase == "working" and len(sim.of(OutboxMessage)) == told
    ask(sim, run("d", "test", "lint"), run("e"))
    sim.saved_rules.clear()
    sim.hear(run("f", "test"))
    assert answers(sim) == [("a", "allow"), ("b", "allow"), ("c", "allow")]
    assert not sim.state.grants and not sim.state.process.grants_withdrawn


@pytest.mark.parametrize("limited", ["by plan mode", "by a group's limit"])
def test_saved_rules_give_way_to_what_is_stricter(sim, limited):
    earlier = ask(sim, run("a", "lint"))
    sim.saved_rules.add("test")
    if limited == "by plan mode":
        sim.hear(ModeChanged("plan"))
    else:
        sim.configure(permissions="accept-edits")
    assert labels(ask(sim, run("b", "test"))) == [["Allow", "Deny"]]
    with pytest.raises(UserError, match="do not apply"):
        press(sim, earlier, "Always allow")
    assert not answers(sim)


def test_rules_and_the_text_of_long_requests_are_bounded(sim):
    sim.saved_rules |= {str(n) for n in range(saved_rules.MAX_RULES - 1)}
    with pytest.raises(UserError, match="Remove some with /rules"):
        press(sim, ask(sim, run("a", "one", "two")), "Always allow")
    ask(sim, *(run(f"long-{n}", full_detail="x" * 200_000) for n in range(3)))
    texts = [views.whole_request(sim.state, each.token) for each in sim.state.asks.values()]
    assert texts[1] == "x" * 200_000 and "195,000 more characters were not kept" in texts[3]
    assert not answers(sim)


def test_a_reply_is_the_reason_where_the_agent_hears_one(sim):
    card = ask(sim, run("a", hears_reason=True), run("b", hears_reason=True))
    assert not denials.denied_by_reply(sim.peek(), card.key, replace(SECOND, id="3"))
    reply(sim, card, "use make")
    assert [answer.reason for answer in sim.of(Answer)] == 2 * [
        "The user declined, and said: use make"
    ]
    assert sim.prompted == ["hello"] and sim.of(Settled) == [Settled(("reply",), "done", "")]
    assert now_shown(sim, card).text.startswith("🚫 Denied by second: use make\n")
    reply(sim, card, "too late to deny")
    assert sim.prompted[1:] == ["too late to deny"]


@pytest.mark.parametrize(("hears_reason", "plain"), [(False, True), (True, False)])
def test_otherwise_the_reply_is_a_prompt_that_gets_there_first(sim, hears_reason, plain):
    reply(sim, ask(sim, run("a", hears_reason=hears_reason)), "use make", plain=plain)
    assert [type(request) for request in sim.requests[1:]] == [Prompt, Answer]
    assert sim.prompted[1] == "[The user denied this, and says why below. Run: `a`]\nuse make"
    assert len(sim.told()) == 1


def test_an_agent_that_cannot_be_steered_is_stopped_to_hear_the_reason(sim):
    sim.configure(capabilities=frozenset(Capability) - {Capability.STEER})
    reply(sim, ask(sim, run("a")), "use make")
    assert [type(request) for request in sim.requests[1:]] == [Answer, Interrupt]
    sim.end_turn("", "interrupted")
    assert sim.prompted[1].endswith("use make") and len(sim.told()) == 1
