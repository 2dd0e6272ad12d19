import textwrap

import pytest


@pytest.fixture
def install(gateway):
    """Installs a plugin from its source, which may use all of `gateway.api`."""
    folder = gateway.root / "plugins"
    gateway.env["PYTHONPATH"] = str(folder)

    def install(name, source):
        info = folder / f"{name}-1.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[gateway]\n{name} = {name}\n")
        (folder / f"{name}.py").write_text(f"from gateway.api import *\n{textwrap.dedent(source)}")

    return install
