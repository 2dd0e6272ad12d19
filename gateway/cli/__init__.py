"""The `gateway` command. A subcommand's module is imported only when it is asked for."""

import gc
import pkgutil
from functools import cached_property
from pathlib import Path
from typing import Any

import click

from gateway.base.printable import printable
from gateway.cli.operator import Operator
from gateway.host.errors import HostError

_BUILT_IN = {
    "agents": "agents:agents",
    "backup": "backup:backup",
    "config": "config:config",
    "doctor": "doctor:doctor",
    "host": "reloading:host",
    "init": "init:init",
    "install": "install:install",
    "join": "join:join",
    "logs": "logs:logs",
    "machines": "machines:machines",
    "outbox": "outbox:outbox",
    "pair": "pair:pair",
    "plugins": "plugins:plugins",
    "reload": "reloading:reload",
    "restart": "reloading:restart",
    "restore": "backup:restore",
    "run": "running:run",
    "send": "send:send",
    "sessions": "sessions:sessions",
    "shell": "shell:shell",
    "status": "status:status",
    "stop": "running:stop",
    "uninstall": "install:uninstall",
    "update": "update:update",
}


def _set_config_path(context: click.Context, _: click.Parameter, path: Path | None) -> None:
    if path:
        context.ensure_object(Operator).option = path


def _with_config_option(command: click.Command) -> click.Command:
    """So that `--config` works before a subcommand and after it."""
    if not any(parameter.name == "config" for parameter in command.params):
        option = click.Option(
            ["--config"],
            type=click.Path(path_type=Path),
            callback=_set_config_path,
            expose_value=False,
            help="The config file. Otherwise GATEWAY_CONFIG, or ~/.config/gateway/gateway.toml.",
        )
        command.params.append(option)
    for subcommand in getattr(command, "commands", {}).values():
        _with_config_option(subcommand)
    return command


class _Root(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.ClickException as error:
            if (message := printable(error.message)) == error.message:
                raise
            raise click.ClickException(message) from None  # It may quote an agent or an updater.
        except BrokenPipeError:
            raise  # click ends quietly, as `gateway logs | head` needs.
        except (OSError, HostError) as error:
            raise click.ClickException(printable(str(error))) from None

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*_BUILT_IN, *self._plugin_commands})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in _BUILT_IN:
            return _with_config_option(pkgutil.resolve_name(f"{__name__}.{_BUILT_IN[cmd_name]}"))
        command = self._plugin_commands.get(cmd_name)
        return command and _with_config_option(command)

    @cached_property
    def _plugin_commands(self) -> dict[str, click.Command]:
        from gateway.plugins.loader import Plugins

        plugins = Plugins()
        commands: dict[str, click.Command] = {}
        for plugin in plugins.load():
            try:
                commands |= {c.name: c for c in plugins.call(plugin, "register_cli") or ()}
            except Exception as error:
                plugin.failed(error)
        return commands


@_with_config_option
@click.group(cls=_Root, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="coding-agent-gateway", message="%(version)s")
@click.pass_context
def cli(context: click.Context) -> None:
    """Drive the coding agents on your machines from a chat.

    Exit codes: 0 done, 1 failed, 2 wrong usage, 3 no gateway is running, 4 no agent is ready.
    """
    context.ensure_object(Operator)


def main() -> None:
    try:
        cli(prog_name="gateway")
    finally:
        gc.freeze()  # Otherwise Python takes every imported class apart before it exits.
