"""Whether Codex is installed and signed in. Nothing here needs the network."""

from gateway.api import Finding, Launch
from gateway_codex import providers
from gateway_codex.installation import CODEX, sign_in
from gateway_codex.settings import ignored_rules

#: The release that the codec is tested against. Earlier ones may lack requests that it makes.
_TESTED = "0.177.3"


async def check(launch: Launch) -> list[Finding]:
    findings = await CODEX.check(
        launch, title="Codex", tested=_TESTED, update="Run `codex update`.", login=_login
    )
    if ignored := ignored_rules(launch):
        text = f"These allowed_tools mean nothing to Codex: {', '.join(ignored)}."
        findings.append(Finding("warning", text, "Use Bash(...), Edit or mcp__SERVER rules."))
    return findings


async def _login(launch: Launch, codex: list[str]) -> Finding:
    name, provider = await providers.selected(launch)
    if (key := provider.get("env_key")) and not launch.env.get(str(key)):
        text = f"Codex's model provider {name} needs the variable {key}."
        return Finding("error", text, "Set it in the agent's `env`.")
    if name != "openai" and not provider.get("requires_openai_auth"):
        return Finding("ok", f"Codex uses the model provider {name}.")
    if (await CODEX.probe(launch, [*codex, "login", "status"])).code != 0:
        return Finding(
            "error", "Codex is not signed in.", sign_in(confined=bool(launch.agent.confine))
        )
    return Finding("ok", "Codex is signed in.")
