"""What the agent reports of itself, the chat's choices, and the names of skills."""

from dataclasses import replace

import pytest

from gateway.api import AgentStatus, Quota, Ready, SetEffort, Skill
from gateway.sessions.machine import settings, skills
from gateway.store.choices import Choices

TAKES_EFFORT = AgentStatus(model="big", effort="low", efforts=("low", "high"))


def start(sim, status=TAKES_EFFORT):
    sim.launch(ready=False)
    sim.hear(status, Ready())


def test_reports_add_up_and_one_of_the_wrong_type_is_ignored(sim):
    start(sim)
    sim.hear(
        AgentStatus(context_window=200, quotas=(Quota("daily", 0.1), Quota("weekly", 0.2))),
        AgentStatus(context_tokens=76, quotas=(Quota("daily", 0.3),)),
        AgentStatus(model={"name": "odd"}, context_tokens=1),
    )
    assert (sim.state.context_used, sim.state.status.model) == (0.38, "big")
    assert sim.state.status.quotas == (Quota("daily", 0.3), Quota("weekly", 0.2))


def test_each_new_process_gets_the_effort_ahead_of_its_first_prompt(sim):
    sim.do(settings.choose, effort="high")
    for _ in range(2):
        sim.say()
        start(sim)
        assert sim.requests[-2] == SetEffort("high") and not sim.told("does not take")
        sim.hear(AgentStatus(effort="high"))
        sim.take_up()
        sim.end_turn()
        sim.exit()
    sim.do(settings.choose, effort=None)  # The conversation may have kept the effort.
    start(sim)
    assert sim.requests[-1] == SetEffort(None)


def test_a_codec_that_offers_no_efforts_is_never_sent_one_and_the_chat_is_told_once(sim):
    sim.do(settings.choose, effort="high")
    sim.launch()
    sim.exit()
    sim.launch()
    assert not sim.of(SetEffort) and len(sim.told("does not take the effort `high`")) == 1


@pytest.mark.parametrize(
    ("edit", "left"), [({"model": "new"}, (None, "high")), ({"backend": "other"}, (None, None))]
)
def test_an_edit_of_the_config_outranks_the_chat_in_this_session_and_the_next(sim, edit, left):
    fresh = sim.session, replace(sim.state)
    sim.do(settings.choose, model="big", effort="high")
    [chosen] = sim.of(Choices)
    sim.configure(**edit)
    assert (sim.session.model, sim.session.effort) == left
    sim.session, sim.state = fresh
    sim.do(settings.follow_chat, chosen)
    assert (sim.session.model, sim.session.effort) == left


def test_every_name_of_a_skill_reaches_that_skill_and_no_other_command(sim):
    names = ("a-b", "a_b", "a:b", "Deploy", "status", "x" * 40, "2fa")
    sim.configure(gateway_commands=frozenset({"status"}))
    sim.launch(ready=False)
    sim.hear(AgentStatus(skills=tuple(map(Skill, names))), Ready((*names, "deploy", "review")))
    for typed, meant in {
        "/a_b": "/a_b",
        "/my_a_b now\nplease": "/a-b now\nplease",
        "/a:b": "/a:b",
        "/deploy": "/deploy",
        "/my_deploy": "/Deploy",
        "/my_status": "/status",
        "/" + "x" * 32: "/" + "x" * 40,
        "//status all": "/status all",
        "//review": "/review",
        "//TODO: mend this": "//TODO: mend this",
        "// status": "// status",
    }.items():
        assert skills.as_the_agent_spells(sim.peek(), typed) == meant
