"""How the machine's sleep is noticed, and taken off a session's clocks."""

import asyncio
import time
from types import SimpleNamespace

import pytest

from gateway.base import serial
from gateway.sessions.machine import timers
from gateway.sessions.machine.state import SessionState
from gateway.sessions.process_state import ProcessState
from gateway.sessions.sleep import SleepWatch
from gateway.sessions.stepper import Stepper
from tests.sessions.simulation import HOUR, MINUTE
from tests.sessions.test_background import dispatch


@pytest.fixture
async def watch(sim, monkeypatch):
    """On the simulation's clock, so every jump of that is a sleep."""
    monkeypatch.setattr(time, "time", lambda: sim.now)
    running = asyncio.create_task((watch := SleepWatch()).run())
    await asyncio.sleep(0)
    yield watch
    running.cancel()


def stepper(sim, watch):
    stored = SimpleNamespace(
        record=sim.session, state=sim.state, policy=sim.policy, saved_rules=frozenset()
    )
    steps = Stepper(stored, SimpleNamespace(rights=lambda _: sim.rights), watch, current=True)
    steps.caught_up = True
    steps.end(steps.begin())
    return steps


def stay_awake(sim, watch, seconds):
    for _ in range(seconds):
        sim.now += 1
        assert not watch.slept(sim.now - 1, sim.now)


def test_a_slow_start_is_no_sleep():
    assert not SleepWatch().slept(0, time.time() + HOUR)


async def test_a_sleep_is_discounted_once_even_if_its_step_is_rolled_back(sim, watch):
    dispatch(sim, "a")
    steps, stored = stepper(sim, watch), serial.dump(sim.state)
    sim.now += HOUR
    steps.begin()
    steps.durable.state = serial.load(SessionState, stored)
    for _ in range(2):
        stay_awake(sim, watch, MINUTE)
        steps.begin()
    assert timers.next_deadline(steps.peek()) == sim.now + 13 * MINUTE


async def test_on_waking_a_step_is_due_and_a_silent_task_still_keeps_its_agent(sim, watch):
    dispatch(sim, "a")
    stay_awake(sim, watch, HOUR)
    sim.wait(1)
    process = ProcessState(steps := stepper(sim, watch))
    sim.now += 9 * HOUR
    assert process.next_deadline <= sim.now and not process.evictable
    steps.begin()
    assert process.next_deadline == sim.now + 3 * HOUR - 1 and not process.evictable


async def test_a_message_behind_a_turn_ages_only_while_the_machine_sleeps(sim, watch):
    sim.begin_turn()
    sim.say("deploy", queued=True)
    steps = stepper(sim, watch)
    stay_awake(sim, watch, MINUTE)
    sim.now += HOUR
    assert watch.slept(0, sim.now) == HOUR
    stay_awake(sim, watch, MINUTE)
    [held] = steps.begin().state.held
    assert sim.now - held.waiting_since == HOUR


@pytest.mark.parametrize("jump", [3, HOUR])
async def test_a_long_wait_ends_when_the_clock_has_run_ahead_of_the_loop(monkeypatch, jump):
    monkeypatch.setattr("gateway.sessions.sleep._CHECK_EVERY", 0.01)
    running = asyncio.create_task((watch := SleepWatch()).run())
    await asyncio.sleep(0)
    async with asyncio.timeout(60), watch.at_most(HOUR):
        monkeypatch.setattr(time, "time", lambda now=time.time: now() + jump)
        await asyncio.Future()
    running.cancel()
