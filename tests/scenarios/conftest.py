"""Each scenario runs once for each platform, unless it names one."""

import pytest


@pytest.fixture
def chat(platform):
    """The admin's private chat."""
    return platform.dm()
