from datetime import datetime

import pytest
from pydantic import ValidationError

from gateway.api import UserError, time_zone
from gateway_schedules import ScheduleSettings, command, timing

BERLIN = "Europe/Berlin"  # In 2030 its clocks skip 02:00 to 03:00 on 31 March, repeat it on 27 Oct.


def at(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize(
    ("cron", "start", "expected"),
    [
        ("30 2 * * *", "03-30T12:00+01", ["03-31T03:00+02", "04-01T02:30+02"]),
        ("0,30 2,3 * * *", "03-31T01:00+01", ["03-31T03:00+02", "03-31T03:30+02"]),
        ("30 2 * * *", "10-26T12:00+02", ["10-27T02:30+02", "10-28T02:30+01"]),
        ("30 2 * * *", "10-27T02:10+01", ["10-28T02:30+01"]),
        ("0 * * * *", "10-27T01:30+02", ["10-27T02:00+02", "10-27T02:00+01", "10-27T03:00+01"]),
        ("0 * * * *", "03-31T00:30+01", ["03-31T01:00+01", "03-31T03:00+02"]),
    ],
)
def test_occurrences_around_a_change_of_the_clocks(cron, start, expected):
    moment = at(f"2030-{start}")
    for text in expected:
        moment = timing.next_occurrence(cron, BERLIN, moment)
        assert moment == at(f"2030-{text}")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("20m", "03-30T12:20+01"),
        ("in 1 hour 30 minutes", "03-30T13:30+01"),
        ("1d", "03-31T13:00+02"),
        ("18:30", "03-30T18:30+01"),
        ("9:00", "03-31T09:00+02"),
        ("9 pm", "03-30T21:00+01"),
        ("12:15am", "03-31T00:15+01"),
        ("2030-03-31 02:30", "03-31T03:00+02"),
        ("2030-10-27T02:30", "10-27T02:30+02"),
        ("2030-05-04T09:00:00Z", "05-04T09:00+00"),
    ],
)
def test_times_as_people_write_them(text, expected):
    assert timing.moment(text, BERLIN, at("2030-03-30T12:00+01")) == at(f"2030-{expected}")


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("2020-01-01 09:00", "has passed"),
        ("0s", "has passed"),
        ("999999999w", "10 years"),
        ("25:00", "not a time"),
        ("2031-02-30 09:00", "not a time"),
        ("2031-05-04", "not a time"),
        ("0001-01-01 00:00", "not a time"),
        ("soon", "not a time"),
    ],
)
def test_a_bad_time_is_explained(text, problem):
    with pytest.raises(UserError, match=problem):
        timing.moment(text, BERLIN, at("2030-03-30T12:00+01"))


@pytest.mark.parametrize("name", ["Europe/Nowhere", "Europe", "../zone", "", "a\0", "x" * 300])
def test_an_unknown_zone_is_a_mistake_in_the_config(name):
    with pytest.raises(ValidationError, match="not a time zone"):
        ScheduleSettings(timezone=name)


def test_the_default_zone_is_the_machines(monkeypatch):
    monkeypatch.setenv("TZ", ":Asia/Tokyo")
    assert time_zone(None).key == "Asia/Tokyo"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("in 20m src/main.py\nneeds a look", {"at": "20m", "prompt": "src/main.py\nneeds a look"}),
        ("in 2 hours 5 min stretch", {"at": "2 hours 5 min", "prompt": "stretch"}),
        ("in 1h 5 more things", {"at": "1h", "prompt": "5 more things"}),
        ("At 9:00 pm go", {"at": "9:00 pm", "prompt": "go"}),
        ("at 9:00 amend it", {"at": "9:00", "prompt": "amend it"}),
        (
            "at 2031-05-04 09:00 Asia/Tokyo go",
            {"at": "2031-05-04 09:00", "timezone": "Asia/Tokyo", "prompt": "go"},
        ),
        ('cron "0 9 * * 1-5" UTC go', {"cron": "0 9 * * 1-5", "timezone": "UTC", "prompt": "go"}),
        ("heartbeat */5 * * * * go", {"cron": "*/5 * * * *", "heartbeat": True, "prompt": "go"}),
        ("at 9:00 Europe/Berlin", None),
        ("in 20 minutes", None),
        ("cron 0 9 * go", None),
    ],
)
def test_the_chat_command_is_understood(text, expected):
    request = command.parse(text)
    assert (request and request.model_dump(exclude_defaults=True)) == expected


@pytest.mark.parametrize(
    "text",
    [
        "at 23:00 tomorrow call",
        "in 1 hour and 30 minutes tea",
        "at 18:30 CET stop",
        "cron 0 9 * * * 1-5 go",
    ],
)
def test_more_time_at_the_start_of_the_prompt_is_refused(text):
    with pytest.raises(UserError, match="part of the time"):
        command.parse(text)
