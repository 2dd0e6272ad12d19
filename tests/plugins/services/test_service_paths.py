"""Folders are resolved by their host, as `os.path.realpath` would resolve them there."""

import os

import pytest

from gateway.api import UserError, Workspace
from gateway.hosts.client import HostClient
from gateway_services.paths import real_path


@pytest.mark.parametrize("path", ["link", "link/new/newer", "link/../new", "new/..", "loop/x"])
async def test_links_are_followed_even_if_the_end_is_missing(tmp_path, path):
    (tmp_path / "far" / "away").mkdir(parents=True)
    (tmp_path / "link").symlink_to("far/away")
    (tmp_path / "loop").symlink_to("loop")
    found = await real_path(Workspace(tmp_path, {}), tmp_path / path)
    assert found == os.path.realpath(tmp_path / path)


async def test_without_its_host_a_path_is_not_guessed(tmp_path):
    async with HostClient(tmp_path / "state", start=False) as host:
        with pytest.raises(UserError, match="no host is running"):
            await real_path(Workspace(tmp_path, {}, host))
