"""Every stored class and snapshot loads what a release wrote, and loses none of it."""

import copy
import dataclasses
import functools
import json
import operator

import pytest

from tests.release import names, snapshots
from tests.release.compare import lost
from tests.release.examples import CLASSES
from tests.release.private import dump, dump_with_defaults, load

each_class = pytest.mark.parametrize("place", CLASSES)


@pytest.fixture
def frozen(release):
    return json.loads((release / "classes.json").read_text())


def loaded(kind, data):
    return load(kind, json.dumps(data))


def test_every_frozen_class_is_still_checked(frozen):
    assert frozen.keys() <= CLASSES.keys()


@each_class
def test_every_field_comes_back(frozen, place):
    full = frozen[place]["full"]
    assert lost(full, json.loads(dump(loaded(CLASSES[place], full)))) == []


@each_class
def test_a_field_that_was_left_out_means_what_it_meant(frozen, place):
    value = loaded(CLASSES[place], frozen[place]["bare"])
    assert lost(frozen[place]["bare_means"], json.loads(dump_with_defaults(value))) == []


@each_class
def test_every_stored_word_is_still_known(frozen, place):
    for choice in frozen[place]["choices"]:
        *way, key = choice["path"]
        for word in choice["values"]:
            data = copy.deepcopy(frozen[place]["full"])
            functools.reduce(operator.getitem, way, data)[key] = word
            assert lost(data, json.loads(dump_with_defaults(loaded(CLASSES[place], data)))) == []


@pytest.mark.parametrize("backend", snapshots.FULL)
def test_a_codec_gives_back_every_key_of_its_snapshot(release, backend):
    text = (release / "snapshots.json").read_text()
    codec = names.backends()[backend].restore(json.loads(text)[backend])
    assert lost(json.loads(text)[backend], json.loads(json.dumps(codec.snapshot()))) == []


def test_a_new_field_is_harmless(frozen):
    today, stored = CLASSES["inbox.message"], frozen["inbox.message"]
    tomorrow = dataclasses.make_dataclass(
        "Tomorrow", [("added", int, 1)], bases=(today,), frozen=True, kw_only=True
    )
    for given, meant in (("full", "full"), ("bare", "bare_means")):
        again = json.loads(dump_with_defaults(loaded(tomorrow, stored[given])))
        assert again["added"] == 1
        assert lost(stored[meant], again) == []


def test_a_renamed_field_is_noticed(frozen):
    fields = [(f.name, f.type, None) for f in dataclasses.fields(CLASSES["inbox.message"])]
    renamed = [("group" if name == "album" else name, *rest) for name, *rest in fields]
    full = frozen["inbox.message"]["full"]
    value = loaded(dataclasses.make_dataclass("Renamed", renamed), full)
    assert lost(full, json.loads(dump(value))) == ["$.album is gone"]
