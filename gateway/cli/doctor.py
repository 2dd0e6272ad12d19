"""`gateway doctor`."""

import asyncio
import sys
from dataclasses import asdict, replace

import click

from gateway.base.wording import format_count
from gateway.cli.operator import Operator
from gateway.cli.output import json_option, print_finding, print_json, say


@click.command()
@json_option
@click.pass_obj
def doctor(operator: Operator, as_json: bool) -> None:
    """Look for anything that is wrong, and say how to fix it. Exits with 1 on an error."""
    from gateway.cli.doctor_checks import run_checks

    report = asyncio.run(run_checks(operator))
    levels = [finding.level for findings in report.values() for finding in findings]
    if as_json:
        found = [
            {"check": check} | asdict(f) for check, findings in report.items() for f in findings
        ]
        print_json({"ok": "error" not in levels, "findings": found})
    else:
        for check, findings in report.items():
            for finding in findings:
                print_finding(replace(finding, text=f"{check}: {finding.text}"))
        errors, warnings = (
            format_count(levels.count(level), level) for level in ("error", "warning")
        )
        say(f"\n{errors}, {warnings}.")
    sys.exit(1 if "error" in levels else 0)
