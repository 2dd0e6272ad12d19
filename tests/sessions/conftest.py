import pytest

from tests.sessions.simulation import Simulation


@pytest.fixture
def sim():
    return Simulation()
