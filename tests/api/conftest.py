import textwrap

import pytest

from tests.support.plugins import install_plugin


@pytest.fixture
def install(gateway):
    """Installs a plugin from its source, which may use all of `gateway.api`."""

    def install(name, source):
        install_plugin(gateway, name, f"from gateway.api import *\n{textwrap.dedent(source)}")

    return install
