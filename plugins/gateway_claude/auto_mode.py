"""What the chat is told when auto mode is not to be had, or refuses a call."""

from gateway.api import Notice, Permissions, code, escape, previews
from gateway_claude.wire import Json, Output

UNCHECKED = "⚠️ Auto mode could not check some calls, so they did not run. /mode changes the mode."


def lost(instead: Permissions) -> Notice:
    return Notice(
        f"⚠️ Claude Code is not in `auto` mode, so this session's permissions are {code(instead)}."
    )


def refusals(line: Json) -> Output:
    """Take a `permission_denied` line. Of a check that cannot run, Claude Code tells by itself."""
    checked = line.get("decision_reason_code") != "auto_mode_no_check_in_session"
    if checked and line.get("decision_reason_type") == "classifier":
        why = escape(previews.one_line(line.get("decision_reason") or "it gave no reason", 300))
        yield Notice(f"🚫 Auto mode refused a call of {code(line['tool_name'])}: {why}")


def left_calls_unchecked(result: Json) -> bool:
    """Claude Code then calls the turn an error, though it ended in an ordinary answer."""
    unchecked = any(d.get("auto_mode_unchecked") for d in result.get("permission_denials") or ())
    return unchecked and result.get("terminal_reason") == "completed"
