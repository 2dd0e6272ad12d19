"""The access check, on the session machine. FIRST is an admin, and SECOND is not."""

from dataclasses import replace
from functools import partial

import pytest

from gateway.api import (
    Address,
    Answer,
    Asked,
    Interrupt,
    ModeChanged,
    Said,
    SetPermissions,
    Task,
    TasksChanged,
    UserError,
)
from gateway.contract.settings import Confinement
from gateway.sessions.machine import access, administration, asks, lifecycle
from gateway.sessions.message import Message
from gateway.sessions.rights import Rights
from tests.sessions.simulation import FIRST, SECOND


@pytest.fixture(autouse=True)
def _a_group(sim):
    sim.rights = Rights(admins=(FIRST.id,), limit="ask")
    sim.session = replace(sim.session, owner=FIRST.id)


def change_rights(sim, **changes):
    sim.rights = replace(sim.rights, **changes)
    sim.configure()


def revoke(sim, person):
    change_rights(sim, allows=lambda sender: sender != person)


def choose(sim, mode, by=FIRST):
    sim.do(access.choose_permissions, mode, by, by == FIRST)


def resume(sim, by):
    sim.do(administration.move, sim.session.address, by.id)


def press(sim, asked, choice, by):
    def answer(step):
        token, admin = step.state.asks[asked.id].token, by == FIRST
        take = partial(asks.pressed, step, token, choice, by, admin)
        access.answer(step, token, choice, by, admin, take)

    sim.hear(asked)
    sim.do(answer)


def grant(sim, by):
    sim.begin_turn(sender=by)
    press(sim, Asked("a", "approval", "Run", scope="ls", rules=("Bash(ls)",)), "allow-session", by)


def test_what_an_admin_chose_for_a_chat_serves_everyone_in_it(sim):
    choose(sim, "bypass")
    sim.begin_turn("from the guest", sender=SECOND)
    assert sim.prompted == ["from the guest"] and sim.state.process.permissions == "bypass"


@pytest.mark.parametrize(("by", "expected"), [(FIRST, "bypass"), (SECOND, "ask")])
def test_a_resumed_session_has_what_the_person_could_choose(sim, by, expected):
    choose(sim, "bypass")
    resume(sim, by)
    assert sim.peek().permissions == expected
    assert bool(sim.told("only an admin may choose `bypass`")) == (by == SECOND)


def test_a_prompt_for_a_session_that_the_chat_has_left_counts_as_resuming_it(sim):
    choose(sim, "bypass")
    sim.begin_turn("first")
    sim.end_turn()
    sim.current = False
    sim.do(access.submit, Message(key="k", text="completion", sender=SECOND), "services")
    assert sim.prompted == ["first"] and sim.peek().permissions == "ask"


def test_a_prompt_that_may_not_resume_its_session_is_named(sim):
    change_rights(sim, agent_is_restricted=True)
    sim.current = False
    with pytest.raises(UserError, match=r"“nightly has ended” was not run.*only an admin"):
        sim.do(access.submit, Message(key="k", text="nightly has ended", sender=SECOND), "services")


def test_a_demoted_admin_loses_what_they_loosened(sim):
    sim.session = replace(sim.session, owner="another admin")
    change_rights(sim, admins=(FIRST.id, "another admin"))
    choose(sim, "bypass")
    choose(sim, "accept-edits", by=SECOND)
    assert sim.peek().permissions == "accept-edits"
    change_rights(sim, admins=("another admin",))
    assert sim.peek().permissions == "ask" and len(sim.told("only an admin")) == 1


def test_an_agent_that_may_do_more_needs_an_admins_word(sim):
    change_rights(sim, agent_is_restricted=True)
    with pytest.raises(UserError, match="only an admin"):
        resume(sim, SECOND)
    sim.begin_turn("first", sender=SECOND)
    sim.say("second", sender=SECOND, queued=True)
    change_rights(sim, admins=())
    sim.end_turn()
    assert sim.prompted == ["first"] and "second" in sim.told("only an admin")[0]


def test_a_held_command_for_admins_is_not_run_for_a_demoted_one(sim):
    change_rights(sim, admin_commands=("config",))
    sim.begin_turn()
    sim.say("/config x", command=True)
    assert sim.state.held
    change_rights(sim, admins=())
    assert not sim.state.held and sim.told("Only an admin may use that command")


def test_only_an_admin_ends_plan_mode_where_that_is_the_limit(sim):
    sim.policy, plan = replace(sim.policy, permissions="plan"), Asked("p", "plan", "Go ahead?")
    sim.session = replace(sim.session, owner=SECOND.id)
    change_rights(sim, limit="plan")
    sim.begin_turn(sender=SECOND)
    with pytest.raises(UserError, match="only an admin may approve"):
        press(sim, plan, "allow", SECOND)
    press(sim, plan, "allow", FIRST)
    sim.hear(ModeChanged("ask"))
    assert sim.peek().permissions == "ask"


def test_a_plan_is_approved_with_its_edits_by_whoever_may_choose_that_mode(sim):
    plan = Asked("p", "plan", "Go ahead?", offers_edits=True)
    sim.begin_turn(sender=SECOND)
    sim.hear(ModeChanged("plan"))
    with pytest.raises(UserError, match="not one of this request's choices"):
        press(sim, Asked("q", "plan", "Go ahead?"), "allow-edits", FIRST)
    with pytest.raises(UserError, match="Only an admin may let this session accept edits"):
        press(sim, plan, "allow-edits", SECOND)
    press(sim, plan, "allow-edits", FIRST)
    assert [(a.decision, a.accept_edits) for a in sim.of(Answer)] == [("allow", True)]
    sim.hear(ModeChanged("accept-edits"))
    assert sim.peek().permissions == "accept-edits"
    change_rights(sim, admins=())
    assert sim.peek().permissions == "ask"


def test_a_private_chat_is_offered_no_edits_that_its_person_may_not_accept(sim):
    sim.state.private = True
    sim.begin_turn(sender=SECOND)
    sim.hear(Asked("p", "plan", "Go ahead?", offers_edits=True))
    assert not sim.state.asks["p"].asked.offers_edits


def test_auto_mode_is_for_admins_and_reaches_only_a_backend_that_has_it(sim):
    sim.configure(auto_mode=True, permissions="accept-edits")
    change_rights(sim, limit="accept-edits")
    sim.begin_turn()
    with pytest.raises(UserError, match="Only an admin"):
        choose(sim, "auto", SECOND)
    choose(sim, "auto")
    sim.configure(auto_mode=False, fingerprint="another backend")
    assert sim.of(SetPermissions) == [SetPermissions("auto"), SetPermissions("accept-edits")]

    sim.end_turn()
    sim.exit()
    sim.begin_turn()
    sim.configure(auto_mode=True, fingerprint="the first backend")
    assert sim.peek().permissions == "auto" and len(sim.of(SetPermissions)) == 2


@pytest.mark.parametrize(("by", "expected"), [(FIRST, "accept-edits"), (SECOND, "ask")])
def test_a_grant_loosens_the_mode_only_for_an_admin(sim, by, expected):
    grant(sim, by)
    sim.hear(ModeChanged("accept-edits"))
    assert sim.peek().permissions == expected
    assert sim.of(SetPermissions) == ([] if by == FIRST else [SetPermissions("ask")])


@pytest.mark.parametrize("way", [partial(revoke, person=FIRST), partial(resume, by=SECOND)])
def test_grants_end_with_the_process_that_has_them(sim, way):
    grant(sim, FIRST)
    sim.end_turn()
    resume(sim, FIRST)
    assert sim.state.grants == ["Bash(ls)"]
    way(sim)
    sim.say("next", sender=SECOND)
    sim.wait(1)
    assert not sim.state.grants and "next" not in sim.prompted and sim.stop_reason == "settings"


def test_a_revoked_persons_turn_ends_and_other_peoples_messages_run(sim):
    sim.begin_turn(sender=SECOND)
    sim.say("theirs", sender=SECOND, queued=True)
    sim.say("the admin's")
    revoke(sim, SECOND)
    sim.end_turn(outcome="interrupted")
    assert len(sim.of(Interrupt)) == 1 and sim.prompted[1:] == ["the admin's"]
    assert sim.told("Stopped: this was for someone") and "theirs" in sim.told("Not run")[0]


def test_a_revoked_person_gets_no_last_words(sim):
    sim.begin_turn(sender=SECOND)
    sim.hear(Said("a private result"))
    revoke(sim, SECOND)
    sim.end_turn("", "interrupted")
    assert sim.told() == ["⏹ Stopped: this was for someone who is no longer allowed."]


def test_a_revoked_persons_deferred_prompt_is_dropped(sim):
    sim.say("completion", sender=SECOND, deferrable=True)
    sim.do(lifecycle.not_started, "no binary")
    revoke(sim, SECOND)
    sim.begin_turn("next")
    assert sim.prompted == ["next"] and sim.told("no longer allowed")


def test_the_operators_prompt_is_not_taken_for_a_revoked_persons(sim):
    sim.begin_turn(sender=SECOND)
    sim.end_turn()
    revoke(sim, SECOND)
    sim.do(access.submit, Message(key="k", text="from the operator"), "the operator")
    sim.take_up()
    assert sim.prompted[-1] == "from the operator" and not sim.of(Interrupt)


def test_a_revoked_persons_background_work_is_ended(sim):
    sim.begin_turn()
    sim.hear(TasksChanged((Task("a", "agent", "job"),)))
    sim.end_turn()
    revoke(sim, SECOND)
    assert sim.stop_reason is None
    revoke(sim, FIRST)
    assert sim.stop_reason == "revoked"


def test_background_work_survives_a_move_to_a_channel_with_other_ids(sim):
    sim.begin_turn(sender=SECOND)
    sim.hear(TasksChanged((Task("a", "agent", "job"),)))
    sim.end_turn()
    sim.rights = replace(sim.rights, allows=lambda sender: sender != SECOND)
    sim.do(administration.move, Address("other", "1"), FIRST.id)
    assert sim.stop_reason is None


def test_a_mode_that_comes_with_a_sandbox_is_not_given_to_the_agent_outside_it(sim):
    change_rights(sim, limit="accept-edits")
    sim.begin_turn()

    sim.configure(confine=Confinement(), permissions="accept-edits", fingerprint="confined")
    assert sim.of(SetPermissions) == []

    choose(sim, "plan")
    assert sim.of(SetPermissions) == [SetPermissions("plan")]
