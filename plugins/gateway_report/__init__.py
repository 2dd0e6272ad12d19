"""The work report: what the coding agents on this machine did, from their own histories."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from gateway.api import Extension, Gateway, hookimpl

if TYPE_CHECKING:
    import click


@hookimpl
def register_extension(gateway: Gateway) -> Extension:
    from gateway_report.extension import Reports

    return Reports(gateway)


@hookimpl
def register_cli() -> Iterable[click.Command]:
    from gateway_report.cli import report

    return [report]
