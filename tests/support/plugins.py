"""Plugins that a test writes."""

import textwrap


def install_plugin(gateway, name, source, module=None):
    """Install a plugin of one module, which is called `name` unless `module` says otherwise."""
    site, module = gateway.root / "plugins", module or name
    info = site / f"gateway_{name}-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: gateway-{name}\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[gateway]\n{name} = {module}\n")
    (site / f"{module}.py").write_text(textwrap.dedent(source))
    gateway.env["PYTHONPATH"] = str(site)
