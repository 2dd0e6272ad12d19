"""Buttons that several commands offer."""

from collections.abc import Iterable

from gateway.api import Button, Buttons, CommandCall, in_rows


def choices(call: CommandCall, command: str, names: Iterable[str]) -> Buttons:
    """Buttons that expire once the chat is on another session."""
    buttons = [Button(name, f"/{command} {name} @{call.session.id}") for name in names]
    fitting = [button for button in buttons if button.fits]
    return in_rows(fitting[:15], 3)
