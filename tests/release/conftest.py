from pathlib import Path

import pytest

RELEASES = sorted(Path(__file__).parent.glob("format-*"))


@pytest.fixture(scope="session", params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    """The folder of each frozen release."""
    return request.param
