"""The public names of every release are still there."""

import pytest

from tests.release import interfaces, names
from tests.release.compare import broken


def pinned(release, surface):
    facts = set((release / "names" / f"{surface}.txt").read_text().splitlines())
    assert facts
    return facts


@pytest.mark.parametrize("surface", names.SURFACES)
def test_the_names_in_the_code_only_grow(release, surface):
    assert broken(pinned(release, surface), set(names.SURFACES[surface]())) == []


async def test_the_names_that_a_running_gateway_offers_only_grow(release):
    offered = await interfaces.offered()
    problems = {name: broken(pinned(release, name), facts) for name, facts in offered.items()}
    assert {name: found for name, found in problems.items() if found} == {}
    files = {file.stem for file in (release / "names").iterdir()}
    assert files <= {*offered, *names.SURFACES}


def test_only_a_lost_name_or_a_new_demand_breaks_the_promise():
    def facts(**functions):
        return {fact for item in functions.items() for fact in names.python_facts(*item)}

    old = facts(send=lambda text: None)
    assert broken(old, facts(send=lambda text, silent=False: None, edit=lambda text: None)) == []
    assert broken(old, facts(send=lambda text="": None)) == []
    assert broken(old, facts(send=lambda text, to: None)) == ["newly: send requires to"]
    assert "no longer: send takes text" in broken(old, facts(send=lambda words: None))
    assert "no longer: send exists" in broken(old, facts(post=lambda text: None))
