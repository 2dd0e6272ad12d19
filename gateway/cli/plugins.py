"""`gateway plugins`."""

import contextlib

import click

from gateway.cli.operator import NotRunning, Operator
from gateway.cli.output import json_option, print_json, table


@click.command()
@json_option
@click.pass_obj
def plugins(operator: Operator, as_json: bool) -> None:
    """List the installed plugins."""
    enabled, errors = operator.config.plugins, {}
    with contextlib.suppress(NotRunning):
        errors = operator.call("status", {})["plugin_errors"]
    found = [
        {
            "name": name,
            "distribution": dist.name if (dist := plugin.entry_point.dist) else None,
            "version": dist.version if dist else None,
            "enabled": name in enabled,
            "error": plugin.error or errors.get(name),
        }
        for name, plugin in operator.plugins.installed.items()
    ]
    if as_json:
        print_json(found)
    else:
        rows = (
            (
                p["name"],
                p["distribution"],
                p["version"],
                p["error"] or ("on" if p["enabled"] else "off"),
            )
            for p in found
        )
        table(("plugin", "from", "version", "state"), rows, "No plugin is installed.")
