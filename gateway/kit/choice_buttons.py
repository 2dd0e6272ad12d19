"""Buttons that each run one command with another name."""

from collections.abc import Iterable

from gateway.contract.extension import CommandCall
from gateway.contract.messages import Button, Buttons, in_rows


def choice_buttons(call: CommandCall, command: str, names: Iterable[str]) -> Buttons:
    """A button for each of the first 15 names. They expire once the chat is on another session."""
    buttons = [Button(name, f"/{command} {name} @{call.session.id}") for name in names]
    fitting = [button for button in buttons if button.fits]
    return in_rows(fitting[:15], 3)
