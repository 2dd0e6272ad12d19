"""Checks JSON against the models of line-bot-sdk, which are generated from LINE's own schema."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from .chat_model import Json
from .chat_server import Refusal


def invalid(where: str, why: str) -> Refusal:
    errors = [{"message": why, "property": where}]
    return Refusal(400, "The request body has 1 error(s)", errors=errors)


def sdk(package: str) -> ModuleType:
    """Imported on demand: it takes over a second, which every collection of tests would pay."""
    return importlib.import_module(f"linebot.v3.{package}")


def check_request(model: str, body: Json) -> None:
    try:
        lost = _lost_keys(getattr(sdk("messaging"), model), body)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise invalid(model, f"{type(error).__name__}: {error}") from None
    if lost:
        raise invalid(lost[0], "Unknown or null property")


def check_event(event: Json) -> None:
    """Raise ValueError for an event that LINE would not send."""
    if lost := _lost_keys(sdk("webhooks").Event, event):
        raise ValueError(f"LINE's {event['type']} event has no {', '.join(lost)}")


def _lost_keys(model: Any, body: Json) -> list[str]:
    """The models ignore a key that they do not know, so it shows only by not coming back."""
    return [path.lstrip(".") for path in _missing(body, model.from_dict(body).to_dict(), "")]


def _missing(sent: Any, kept: Any, path: str) -> Iterator[str]:
    if isinstance(sent, dict):
        for key, value in sent.items():
            if isinstance(kept, dict) and key in kept:
                yield from _missing(value, kept[key], f"{path}.{key}")
            else:
                yield f"{path}.{key}"
    elif isinstance(sent, list):
        for index, (value, other) in enumerate(zip(sent, kept, strict=True)):
            yield from _missing(value, other, f"{path}[{index}]")
