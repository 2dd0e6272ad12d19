"""Checks and outcomes in words, the same in a chat as in a terminal."""

from collections.abc import Mapping
from typing import Any


def verdict(check: Mapping[str, Any]) -> str:
    if check["available"]:
        return " ".join(filter(None, [f"{check['latest']} is available.", check["problem"]]))
    if check["installed"] and check["latest"]:
        return "Up to date."
    return str(check["problem"] or "Only its own updater can tell whether there is a newer one.")


def summary(outcome: Mapping[str, Any]) -> str:
    name, before, after = outcome["name"], outcome["before"], outcome["after"]
    if not after:
        return f"{name} was at {before}. Its updater has run, and it now reports no version."
    if not outcome["changed"]:
        return f"{name} stays at {before}: nothing newer was installed."
    updated = f"Updated {name} from {before} to {after}."
    if outcome["restarting"]:
        return f"{updated} It restarts now, and work in flight carries on."
    return f"{updated} It is used from its next start."
