"""Whether Claude Code is installed and signed in. Nothing here needs the network."""

import json
import shlex

from gateway.api import Finding, Launch
from gateway_claude.installation import CLAUDE, SIGN_IN

#: The release that the codec is tested against. Earlier ones may lack flags that it needs.
_TESTED = "2.1.358"


async def check(launch: Launch) -> list[Finding]:
    return await CLAUDE.check(
        launch, title="Claude Code", tested=_TESTED, update="Run `claude update`.", login=_login
    )


async def _login(launch: Launch, claude: list[str]) -> Finding:
    said = await CLAUDE.probe(launch, [*claude, "auth", "status"])
    on_path = await launch.workspace.which("claude") == claude[0]
    typed = "claude" if on_path else shlex.join(claude)
    try:
        status = json.loads(said.stdout)
        signed_in = status["loggedIn"]
    except (ValueError, LookupError, TypeError):
        fix = f"Run `{typed} auth status`."
        return Finding("warning", "Claude Code did not say whether it is signed in.", fix)
    if not signed_in:
        fix = SIGN_IN.replace("`claude ", f"`{typed} ")
        return Finding("error", "Claude Code is not signed in.", fix)
    return Finding("ok", f"Claude Code is signed in ({status.get('authMethod', 'unknown')}).")
