"""The steps of `gateway init`. Nothing is written before the last. It talks on stderr."""

import asyncio
import os
import shutil
import sys
from collections.abc import Container, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import click
import tomlkit
from pydantic import BaseModel, SecretStr, ValidationError

from gateway.base.redaction import Redactor
from gateway.base.wording import unknown_name
from gateway.channels import channels
from gateway.cli import config_template, health_checks, sandbox_checks
from gateway.cli.deploy import env_files
from gateway.cli.init import toml_value
from gateway.cli.init_pairing import pair_first_user
from gateway.cli.operator import running_gateway
from gateway.cli.output import print_finding, say
from gateway.config import last_good, places
from gateway.config.checking import check
from gateway.config.model import Config, WebhookSettings
from gateway.config.problems import ConfigError
from gateway.config.reading import read_variables
from gateway.contract.channel import ChannelError, ChannelType
from gateway.contract.checks import Finding
from gateway.host.paths import write_private
from gateway.plugins.loader import Plugins

_AGENT = "main"
_CONFINEMENT = (
    "A confined agent works in a sandbox, where it can change only that folder, and reaches only\n"
    "its model and the addresses that you allow. It has a home and a login of its own. This\n"
    "installs the sandbox runtime."
)
_TUNNEL = (
    "The platform has to reach this machine. In another terminal, start a tunnel or a proxy that\n"
    "passes a public HTTPS address on to http://127.0.0.1:{port}."
)


class Wizard:
    _kind: ChannelType

    def __init__(self, path: Path, plugins: Plugins, *, ask: bool, force: bool) -> None:
        self._path, self._plugins, self._ask, self._force = path, plugins, ask, force
        loaded = plugins.load()
        self._kinds = {name: kind for p in loaded for name, kind in p.channel_types.items()}
        backends = [backend for p in loaded for backend in p.backends.values()]
        self._backends = {b.name: b for b in sorted(backends, key=lambda b: not b.default)}
        self._can_confine = any(plugin.sandbox_runtime for plugin in loaded)
        self._secrets_file, self._shell = places.secrets_file(path), dict(os.environ)
        self._secrets: dict[str, str] = {}
        self._channel: dict[str, Any] = {}
        self._webhooks: dict[str, Any] = {}
        self._agent: dict[str, Any] = {}
        self.agent_errors: list[Finding] = []  #: What is left to do once the config is written.

    def ask_to_replace(self) -> None:
        if os.path.lexists(self._path):
            self._confirm_replacing(f"{self._path} already exists.")

    def choose_channel(
        self, name: str | None, keys: Mapping[str, Any], webhooks: Mapping[str, Any]
    ) -> None:
        self._kind = kind = self._kinds[self._channel_type(name)]
        self._channel, self._webhooks = dict(keys), dict(webhooks)
        variables = self._secret_variables()
        stored = read_variables(self._secrets_file) | self._shell
        for key, variable in variables.items():
            if found := str(keys.get(key) or stored.get(variable, "")).strip():
                self._secrets[variable] = found
            elif not self._ask:
                raise click.ClickException(f"Put the {key} in {variable}. {kind.setup}")
            self._channel[key] = f"${{{variable}}}"
        self._channel |= self._required(kind.settings, {"type", *self._channel}, "channel")
        if len(self._secrets) < len(variables):
            say(kind.setup, err=True)
            self._ask_for_secrets(variables)
        if kind.webhooks:
            self._choose_webhooks()
        while not self._channel_works():
            if not (self._ask and variables):
                raise click.ClickException(f"{kind.name} is not ready, so nothing was written.")
            self._ask_for_secrets(variables)
        for key, value in kind.suggested.items():
            offer = f"Set {key} = {tomlkit.item(value).as_string()} for {kind.name}?"
            if key not in keys and (not self._ask or click.confirm(offer, True, err=True)):
                self._channel[key] = value

    def choose_agent(self, name: str | None, folder: Path | None, keys: Mapping[str, Any]) -> None:
        if name and name not in self._backends:
            raise click.UsageError(f"{name}: {unknown_name('backend', name, self._backends)}")
        # A script that pipes its answers in, or gives the whole agent, expects no further question.
        open_to_questions = self._ask and sys.stdin.isatty() and not (name and folder)
        if self._ask and not folder:
            existing = click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)
            folder = click.prompt(
                "The folder that the agent works in",
                default=str(Path.cwd()),
                value_proc=lambda text: existing(str(Path(text).expanduser())),
                err=True,
            )
        table = {"workspace": str(folder or Path.cwd()), **keys}
        if open_to_questions and self._can_confine and "confine" not in keys:
            table |= self._offer_confinement(keys)
        if not name:
            name = self._find_agent(table)
            if self._ask:
                name = click.prompt("Agent", name, type=click.Choice(self._backends), err=True)
        assert name
        self._agent = {"backend": name, **table}
        self._agent |= self._required(self._backends[name].settings, self._agent, "agent")
        while not self._try_agent():
            question = "The agent is not ready. Check it again? (Otherwise, see to it later.)"
            if not (self._ask and click.confirm(question, err=True)):
                break

    def choose_users(self, users: Sequence[str]) -> list[str]:
        config = self._config()
        allowed = list(users or config.channels[self._kind.name].allow_users)
        if self._ask and not allowed:
            if running_gateway(last_good.state_dir(self._path) or config.state_dir) is not None:
                say("A gateway is running, and the bot's messages are left to it.", err=True)
            elif sender := pair_first_user(config):
                allowed = [sender.id]
        self._channel["allow_users"] = allowed
        return allowed

    def write(self) -> list[Path]:
        text = config_template.render(self._config().source)
        stored = read_variables(self._secrets_file)
        new = {name: value for name, value in self._secrets.items() if stored.get(name) != value}
        for name in new.keys() & stored.keys():
            self._confirm_replacing(f"{self._secrets_file} holds another {name}.")
        self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
        written = [self._path]
        if new:
            env_files.store(self._secrets_file, new)
            written.append(self._secrets_file)
        if self._path.exists():
            copies = (Path(f"{self._path}.{number}.bak") for number in count(1))
            written.append(next(copy for copy in copies if not copy.exists()))
            shutil.copy2(self._path, written[-1])
        write_private(self._path.resolve(), text)
        for name, value in self._secrets.items():
            if self._shell.get(name, value).strip() != value:
                say(f"Unset {name} in this shell: it overrides secrets.env.", "yellow", err=True)
        return written

    def _confirm_replacing(self, what: str) -> None:
        if not self._force and not (self._ask and click.confirm(f"{what} Replace it?", err=True)):
            raise click.ClickException(f"{what} Nothing was written; --force replaces it.")

    def _channel_type(self, name: str | None) -> str:
        if name and name not in self._kinds:
            raise click.UsageError(f"{name}: {unknown_name('channel type', name, self._kinds)}")
        ready = [n for n, kind in self._kinds.items() if self._shell.get(kind.token_variable or "")]
        likely = ready[0] if len(ready) == 1 else None
        if self._ask and not name:
            name = click.prompt("Chat on", likely, type=click.Choice(self._kinds), err=True)
        if not (name := name or likely):
            raise click.UsageError(f"Say which --channel: {', '.join(self._kinds)}.")
        return name

    def _choose_webhooks(self) -> None:
        port = self._webhooks.setdefault("port", WebhookSettings().port)
        if self._ask and "public_url" not in self._webhooks:
            say(_TUNNEL.format(port=port), err=True)
            url = click.prompt("Its public address", value_proc=_public_url, err=True)
            self._webhooks["public_url"] = url.removesuffix(f"/{self._kind.name}")

    def _secret_variables(self) -> dict[str, str]:
        """The variable for each secret key that the channel needs or was given."""
        kind = self._kind
        return {
            key: kind.variables.get(key)
            or (key == "token" and kind.token_variable)
            or f"{kind.name}_{key}".upper().replace("-", "_")
            for key, field in kind.settings.model_fields.items()
            if field.annotation in (SecretStr, SecretStr | None)
            if field.is_required() or key in self._channel
        }

    def _ask_for_secrets(self, variables: Mapping[str, str]) -> None:
        for key, variable in variables.items():
            last = self._secrets.get(variable)
            label = f"The {key} (not shown{'; Enter tries the same again' if last else ''})"
            typed = click.prompt(label, last, hide_input=True, show_default=False, err=True)
            self._secrets[variable] = typed.strip()

    def _required(
        self, model: type[BaseModel], given: Container[str], table: str
    ) -> dict[str, Any]:
        """Ask for the keys that a plugin's settings cannot do without."""
        keys = [k for k, field in model.model_fields.items() if field.is_required()]
        missing = [key for key in keys if key not in given]
        if missing and not self._ask:
            raise click.UsageError(f"This needs --set {table}.{missing[0]}=VALUE.")
        return {key: toml_value(click.prompt(f"The {table}'s {key}", err=True)) for key in missing}

    def _channel_works(self) -> bool:
        placeholder = {"backend": next(iter(self._backends), ""), "workspace": "/"}
        try:
            config = self._checked(placeholder)
        except ConfigError as error:
            return self._report([Finding("error", self._without_path(error))])
        try:
            channels.build(config, self._kind.name)
        except ChannelError as error:  # Such as a missing library, which no other token mends.
            raise click.ClickException(f"{error}\nNothing was written.") from None
        return self._report(asyncio.run(health_checks.channel_findings(config, self._kind.name)))

    def _offer_confinement(self, keys: Mapping[str, Any]) -> dict[str, Any]:
        say(_CONFINEMENT, err=True)
        if not click.confirm("Confine the agent?", err=True):
            return {}
        question = "Let it work in its sandbox without asking for approvals?"
        bypass = "permissions" not in keys and click.confirm(question, True, err=True)
        return {"confine": True} | ({"permissions": "bypass"} if bypass else {})

    def _find_agent(self, table: Mapping[str, Any]) -> str:
        if table.get("confine", False) is not False and "command" not in table:
            # Its own home has no login yet, so go by the account's, away from what it can write.
            table = {"workspace": "/"}
        for name in self._backends:
            try:
                config = self._checked({"backend": name, **table})
            except ConfigError:
                continue
            findings = asyncio.run(health_checks.agent_findings(config, _AGENT))
            if findings and health_checks.passed(findings):
                return name
        return next(iter(self._backends))

    def _try_agent(self) -> bool:
        """Whether there is nothing to be done about the agent before the config is written."""
        config = self._config()
        findings = asyncio.run(sandbox_checks.set_up(config))
        if health_checks.passed(findings):
            findings = [*findings, *asyncio.run(health_checks.agent_findings(config, _AGENT))]
        errors = [finding for finding in findings if finding.level == "error"]
        self.agent_errors = list(map(self._redacted, errors))
        # A confined agent signs in with `gateway shell`, which needs the config.
        for_the_end = [e for e in errors if not self._ask or "gateway shell" in e.fix]
        return self._report([finding for finding in findings if finding not in for_the_end])

    def _config(self) -> Config:
        try:
            return self._checked(self._agent)
        except ConfigError as error:
            advice = "Nothing was written. Keys can be given with --set."
            raise click.ClickException(f"{self._without_path(error)}\n{advice}") from None

    def _checked(self, agent: Mapping[str, Any]) -> Config:
        os.environ.update(self._secrets)  # The config's checker looks here first.
        source = {"agents": {_AGENT: dict(agent)}, "channels": {self._kind.name: self._channel}}
        source |= {"webhooks": self._webhooks} if self._webhooks else {}
        return check(self._path, source, self._plugins)

    def _without_path(self, error: ConfigError) -> str:
        return str(error).replace(f"{self._path}: ", "")

    def _report(self, findings: Sequence[Finding]) -> bool:
        for finding in findings:
            print_finding(self._redacted(finding), err=True)
        return health_checks.passed(findings)

    def _redacted(self, finding: Finding) -> Finding:
        redact = Redactor()
        redact.add(self._secrets.values())
        return Finding(finding.level, redact(finding.text), finding.fix)


def _public_url(typed: str) -> str:
    try:
        return str(WebhookSettings(public_url=typed).public_url)
    except ValidationError:
        raise click.BadParameter("Expected an address such as https://bot.example.org") from None
