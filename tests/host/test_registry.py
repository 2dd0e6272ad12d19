"""An entry decides which processes a stop ends, so only a sound and a locked one counts."""

import os

import pytest

from gateway.host import paths, registry


@pytest.fixture
def entry(tmp_path, monkeypatch):
    """This process's entry as a host, in a registry of the test's own."""
    monkeypatch.setattr(paths, "_SHORT_ROOT", tmp_path)
    registry.register(tmp_path / "state", "host")
    [entry] = registry.entries(tmp_path / "state")
    return entry


def test_the_pid_of_an_entry_that_nobody_holds_is_not_taken_for_a_host(entry, tmp_path):
    entry.path.with_name(entry.path.name.replace(f".{os.getpid()}.", f".{os.getppid()}.")).touch()
    assert registry.live_pids(tmp_path / "state", "host") == [os.getpid()]
    assert registry.live_pids(tmp_path / "other", "host") == []


@pytest.mark.parametrize("scope", ["", "a"])
def test_a_scope_that_would_match_other_installations_is_ignored(entry, scope, tmp_path):
    entry.path.with_name(entry.path.name.removesuffix(entry.scope) + scope).touch()
    assert registry.entries(tmp_path / "state") == [entry]
