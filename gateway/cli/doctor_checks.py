"""What `gateway doctor` looks at. It starts no gateway or lasting host, and repairs nothing."""

import asyncio
import contextlib
import os
import shlex
import shutil
import sqlite3
import stat
import sys
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import click

from gateway.base.redaction import Redactor
from gateway.base.version import version
from gateway.base.wording import format_count, size
from gateway.cli import health_checks, machine_checks
from gateway.cli.deploy import variables
from gateway.cli.deploy.managers import DeployError, manager_for
from gateway.cli.operator import NotRunning, Operator
from gateway.config import places
from gateway.config.loading import load, load_or_fall_back
from gateway.config.model import Config
from gateway.config.problems import ConfigError
from gateway.config.reading import read_variables
from gateway.contract.checks import Finding
from gateway.host.identity import build_id
from gateway.hosts.client import HostClient, HostUnavailable
from gateway.hosts.workspace import Workspace
from gateway.plugins.loader import Plugins
from gateway.sandboxes.checks import check_runtime
from gateway.store import outbox, pairings, schema
from gateway.store.database import FILE_NAME
from gateway.store.snapshot import open_existing

_DISK_FULL, _DISK_LOW = 50 * 2**20, 2**30
_RESTORE = "Run `gateway stop`, then `gateway restore --force` with your latest backup."


async def run_checks(operator: Operator) -> dict[str, list[Finding]]:
    """The findings of each check, by its name."""
    config, on_config = _config(operator)
    if not config:
        return {"config": on_config}
    operator.config = config  # Otherwise it would warn about the file a second time.
    state_dir = operator.state_dir
    filled_in = config.channels.keys() - _with_unset_variables(config)
    checks: dict[str, Awaitable[list[Finding]]] = {
        "files": _in_thread(_files, config),
        "state": _in_thread(_state, state_dir),
        "database": _in_thread(_database, state_dir / FILE_NAME),
        "sandbox": health_checks.run_check(check_runtime(config), "See `gateway plugins`."),
        **{f"agent {n}": health_checks.agent_findings(config, n) for n in config.agents_here},
        **{f"channel {n}": health_checks.channel_findings(config, n) for n in sorted(filled_in)},
        "access": _in_thread(_access, config, state_dir / FILE_NAME),
        **{
            f"plugin {name}": _in_thread(_plugin, operator.plugins, config, name)
            for name in operator.plugins.installed
        },
        "host": health_checks.run_check(
            _host(state_dir), "Run `gateway stop`, and start the gateway."
        ),
        "gateway": _in_thread(_gateway, operator),
        "outbox": _in_thread(_outbox, state_dir / FILE_NAME),
        "service": _in_thread(_service, config),
    }
    here, machines = await asyncio.gather(
        asyncio.gather(*checks.values()), machine_checks.check_machines(operator.config_in_use)
    )
    report = dict(zip(checks, here, strict=True))
    for name, machine in machines.items():
        report[f"machine {name}"] = machine.findings
        report |= {f"agent {agent} on {name}": found for agent, found in machine.agents.items()}
    redact = operator.redact
    return {
        check: [replace(f, text=redact(f.text), fix=redact(f.fix)) for f in findings]
        for check, findings in ({"config": on_config} | report).items()
    }


def _in_thread(
    check: Callable[..., Iterable[Finding]], *arguments: object
) -> Awaitable[list[Finding]]:
    work = asyncio.to_thread(lambda: list(check(*arguments)))
    return health_checks.run_check(work, "Remove the cause. `gateway logs` may say more.")


def _config(operator: Operator) -> tuple[Config | None, list[Finding]]:
    """The most that can be made of the file, so that the other checks can go ahead."""
    source = operator.source
    try:
        config = load(source, operator.plugins)
    except ConfigError as error:
        fix = "Correct the file." if source.path.exists() else "Run `gateway init`."
        findings = [Finding("error", line, fix) for line in str(error).splitlines()]
        with contextlib.suppress(ConfigError):
            return load_or_fall_back(source, operator.plugins, strict=False)[0], findings
        return None, findings
    if source.is_absent:
        text = f"There is no {source.path}, so the defaults apply."
        return config, [Finding("warning", text, "Run `gateway init`.")]
    return config, [Finding("ok", f"{source.path} is good.")]


def _with_unset_variables(config: Config) -> set[str]:
    known = read_variables(places.secrets_file(config.path)).keys() | os.environ.keys()
    tables = config.source.get("channels", {})
    return {name for name, table in tables.items() if variables.referenced(table) - known}


def _files(config: Config) -> Iterator[Finding]:
    redact = Redactor()
    redact.add(config.sensitive)
    secret = [places.secrets_file(config.path), places.service_file(config.path)]
    if config.path.exists() and redact.finds(config.path.read_bytes()):
        secret.append(config.path)
    faults = [
        Finding("error", f"Other users can get at the secrets in {file}.", _chmod("600", file))
        for file in secret
        if _mode(file) & 0o077
    ]
    if config.path not in secret and _mode(config.path) & stat.S_IWOTH:
        text = f"Any user can change {config.path}, and so let themselves in."
        faults.append(Finding("error", text, _chmod("o-w", config.path)))
    yield from faults or [Finding("ok", "No other user can read the secrets.")]


def _state(state_dir: Path) -> Iterator[Finding]:
    nearest = next(folder for folder in (state_dir, *state_dir.parents) if folder.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        fix = "Make it yours, or set `state_dir` to a folder that is."
        yield Finding("error", f"{nearest} is no folder that this user can write to.", fix)
        return
    if _mode(state_dir) & 0o077:
        yield Finding(
            "warning", f"Other users can look into {state_dir}.", _chmod("700", state_dir)
        )
    free = shutil.disk_usage(nearest).free
    text = f"{state_dir} has {f'{free / 2**30:.0f} GiB' if free >= 2**30 else size(free)} free."
    if free < _DISK_LOW:
        fix = "Free some space. On a full disk, no message is accepted."
        yield Finding("error" if free < _DISK_FULL else "warning", text, fix)
    else:
        yield Finding("ok", text)


def _database(file: Path) -> Iterator[Finding]:
    if outdated := schema.outdated_sqlite():
        yield Finding("error", outdated, schema.NEWER_SQLITE)
        return
    if not file.exists():
        yield Finding("ok", "There is none yet. The first start makes it.")
        return
    if _mode(file) & 0o077:
        yield Finding("warning", f"Other users can read {file}.", _chmod("600", file))
    try:
        with contextlib.closing(open_existing(file)) as db:
            if fault := schema.corruption(db):
                raise sqlite3.DatabaseError(fault)
            if schema.is_from_later_release(db):
                yield Finding("error", f"A later release wrote {file}.", "Run `gateway update`.")
                return
            if schema.version(db, schema.CORE):
                schema.check_bindings(db)
    except sqlite3.OperationalError as error:
        fix = "See that this user may use the file, and that no other program holds it."
        yield Finding("error", f"{file} cannot be read: {error}", fix)
    except (sqlite3.Error, schema.SchemaError) as error:
        yield Finding("error", f"{file} is damaged: {error}", _RESTORE)
    else:
        yield Finding("ok", f"{file} is sound, at {size(file.stat().st_size)}.")


def _access(config: Config, database: Path) -> Iterator[Finding]:
    paired = set()
    with contextlib.suppress(sqlite3.Error), contextlib.closing(open_existing(database)) as db:
        paired = {pairing.channel for pairing in pairings.everyone(db) if not pairing.code}
    if not (config.source.get("channels") or config.http):
        yield Finding("warning", "No channel is configured.", "Run `gateway init`.")
    for name, settings in config.channels.items():
        grants = [value for key, value in settings if key.startswith(("allow_", "admins"))]
        if name not in paired and not any(grants):
            fix = "Write to the bot, and give the code in its answer to `gateway pair`."
            yield Finding("warning", f"Nobody may use {name} yet.", fix)


def _plugin(plugins: Plugins, config: Config, name: str) -> Iterator[Finding]:
    plugin = plugins.installed[name]
    if plugin.error:
        fix = f"Reinstall it, or set `enabled = false` under [plugins.{name}]."
        yield Finding("error", f"It failed to load: {plugin.error}", fix)
    elif name in config.plugins:
        agents = {n: config.backends[a.backend].capabilities for n, a in config.agents.items()}
        given = {"settings": config.plugins[name], "agents": agents, "channels": [*config.channels]}
        yield from plugins.call(plugin, "register_checks", **given) or ()


async def _host(state_dir: Path) -> list[Finding]:
    idle = [Finding("ok", "None is running. The gateway starts one.")]
    if not await asyncio.to_thread((state_dir / "host").exists):
        return idle
    async with HostClient(state_dir, start=False) as host:
        try:
            info = await host.ping()
        except HostUnavailable as error:
            return idle if error.code == "not_running" else [Finding("error", str(error))]
    if info.build != build_id():
        fix = "A running gateway brings it up to date; `gateway host replace` does it now."
        return [Finding("warning", f"It is of another release (pid {info.pid}).", fix)]
    return [Finding("ok", f"It answers, as pid {info.pid}.")]


def _gateway(operator: Operator) -> Iterator[Finding]:
    try:
        status = operator.call("status", {}, timeout=10)
    except NotRunning:
        yield Finding("warning", "It is not running.", "Run `gateway run` or `gateway install`.")
        return
    except click.ClickException as error:
        yield Finding("error", error.message, "Run `gateway stop`, and start it again.")
        return
    yield Finding("ok", f"Version {status['version']} is running, as pid {status['pid']}.")
    if status["version"] != version():
        yield Finding("warning", f"Version {version()} is installed.", "Run `gateway restart`.")
    fixes = {
        "config_error": "Correct that, then run `gateway reload`.",
        "store_error": "If the disk is full or the file locked, see to that. Else: `gateway logs`.",
        "host_error": "See `gateway logs --host`.",
    }
    yield from (Finding("error", status[key], fix) for key, fix in fixes.items() if status[key])
    for name, problem in status["plugin_errors"].items():
        yield Finding("error", f"Its plugin {name} failed: {problem}", "See `gateway logs`.")
    for channel in status["channels"]:
        if problem := channel["problem"]:
            text = f"Its channel {channel['name']} is down: {problem}"
            yield Finding("error", text, "It keeps trying by itself. See `gateway logs`.")
    for machine in status.get("machines", ()):
        if (problem := machine["problem"]) and machine["status"] != "forgotten":
            text = f"It has trouble with the machine {machine['name']}: {problem}"
            yield Finding("warning", text, "It keeps trying by itself. See `gateway machines`.")


def _outbox(database: Path) -> Iterator[Finding]:
    messages = []
    with contextlib.suppress(sqlite3.Error), contextlib.closing(open_existing(database)) as db:
        db.row_factory = sqlite3.Row
        messages = [entry for entry in outbox.unsent(db) if entry.error]
    fix = "See `gateway outbox`, then use `gateway outbox retry` or `gateway outbox drop`."
    for state, what in (("failed", "given up"), ("pending", "held up")):
        if stuck := [entry for entry in messages if entry.state == state]:
            yield Finding(
                "warning", f"{format_count(len(stuck), 'message')} {what}: {stuck[0].error}", fix
            )


def _service(config: Config) -> Iterator[Finding]:
    manager, again = manager_for(), "Run `gateway install` again."
    try:
        service = manager.installed()
    except DeployError as error:
        yield Finding("warning", str(error), "If it runs this gateway: `gateway install --force`.")
        return
    if not service or Path(service.config).resolve() != config.path.resolve():
        yield Finding("ok", "None is installed for this config. `gateway install` adds one.")
        return
    faults = manager.findings()
    if not os.access(service.python, os.X_OK):
        faults.append(Finding("error", f"It starts {service.python}, which is gone.", again))
    elif Path(service.python).parent != Path(sys.executable).parent:
        faults.append(Finding("warning", f"It runs another copy, under {service.python}.", again))
    faults += [
        Finding("warning", f"{file} is not what this release would write.", again)
        for file, text in manager.render(service).items()
        if not file.exists() or file.read_text() != text
    ]
    secrets = places.secrets_file(config.path)
    if lacking := variables.to_record(config, ())[secrets].keys() - read_variables(secrets).keys():
        faults.append(Finding("error", f"Only this shell has {', '.join(sorted(lacking))}.", again))
    faults += [
        Finding("warning", f"{program} is not on the PATH that it has.", again)
        for program in asyncio.run(_programs_missing_from(service.path, config))
    ]
    yield from faults or [Finding("ok", f"{manager.name} runs the gateway: {manager.main_file}")]


async def _programs_missing_from(path: str, config: Config) -> list[str]:
    """The agents' programs that this shell finds, and another PATH does not."""
    missing = []
    for agent in config.agents_here.values():
        program = agent.command[0] if agent.command else agent.backend
        here = Workspace(agent.workspace, os.environ)
        there = Workspace(agent.workspace, {**os.environ, "PATH": path})
        if await here.which(program) and not await there.which(program):
            missing.append(program)
    return missing


def _mode(path: Path) -> int:
    return stat.S_IMODE(path.stat().st_mode) if path.exists() else 0


def _chmod(mode: str, path: Path) -> str:
    return f"Run `chmod {mode} {shlex.quote(str(path))}`."
