"""Whether the agent starts and speaks the protocol, and what it says that it can do."""

from gateway.api import Finding, JsonCodec, Launch, LaunchError
from gateway_acp import presets, probe, wire
from gateway_acp.handshake import Capabilities, initialize
from gateway_acp.settings import ignored_rules
from gateway_acp.wire import Json

_HANDSHAKE_TIMEOUT = 30.0
_FIX = "`command` must be the whole command line that starts the agent's ACP mode."


async def check(launch: Launch) -> list[Finding]:
    try:
        argv = await presets.command(launch)
    except LaunchError as error:
        return [Finding("error", str(error))]
    try:
        result = await _handshake(argv, launch)
        capabilities = Capabilities.of(result)
        info = result.get("agentInfo") or {}
        name = f"{info.get('title') or info.get('name') or 'The agent'} {info.get('version', '')}"
    except LaunchError as error:
        return [Finding("error", str(error))]
    except TimeoutError:
        return [Finding("error", f"{argv[0]} gave no answer in time.", _FIX)]
    except OSError as error:
        return [Finding("error", f"{argv[0]} failed: {error}.", _FIX)]
    except JsonCodec.MALFORMED:
        return [Finding("error", f"{argv[0]} does not speak ACP version {wire.VERSION}.", _FIX)]
    # Only a conversation would show a login, and opening one leaves it in the agent's records.
    unsure = "Whether it is signed in shows with the first message."
    findings = [Finding("ok", f"{name.strip()} is at {argv[0]}, and speaks ACP. {unsure}")]
    if lacking := capabilities.lacking():
        minor = capabilities.resumes_by and capabilities.http_tools
        findings.append(Finding("ok" if minor else "warning", f"It cannot {', '.join(lacking)}."))
    if ignored := ignored_rules(launch):
        text = f"These allowed_tools mean nothing to an ACP agent: {', '.join(ignored)}."
        findings.append(Finding("warning", text, "Use Bash(...), Edit, Read or WebFetch."))
    return findings


async def _handshake(argv: list[str], launch: Launch) -> Json:
    """The agent's answer to `initialize`. Neither it nor its children outlive this call."""
    response = await launch.workspace.run_function(
        probe.first_response,
        argv,
        str(launch.agent.workspace),
        initialize("").line.decode(),
        env=await presets.environment(launch),
        timeout=_HANDSHAKE_TIMEOUT,
    )
    if response is None:
        raise ValueError("the program ended without an answer")
    return dict(response["result"])
