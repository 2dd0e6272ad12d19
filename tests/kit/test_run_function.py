"""Calling a function on a workspace's host."""

import os

import pytest

from gateway.api import Workspace
from tests.kit import host_functions


@pytest.fixture
def workspace(tmp_path):
    """Its folder does not exist, and its environment would break any other Python."""
    (tmp_path / "json.py").write_text("raise SystemExit('shadowed')")
    return Workspace(tmp_path / "absent", {"PYTHONPATH": str(tmp_path)})


async def test_it_runs_in_another_process_with_its_arguments(workspace):
    result = await workspace.run_function(
        host_functions.describe, "WORD", "café", None, env={"WORD": "added"}, timeout=60
    )
    assert result.pop("pid") != os.getpid()
    assert result == {"variable": "added", "values": ["café", None]}


async def test_the_process_ends_as_soon_as_the_function_returns(workspace):
    assert await workspace.run_function(host_functions.leave_thread, timeout=20) == "left"


async def test_every_failure_names_its_cause(workspace):
    with pytest.raises(OSError, match="ValueError: the reason"):
        await workspace.run_function(host_functions.fail, timeout=60)
    with pytest.raises(OSError, match="too large"):
        await workspace.run_function(host_functions.too_much, timeout=60)
    with pytest.raises(TimeoutError, match="hang took more"):
        await workspace.run_function(host_functions.hang, timeout=0.1)
