"""`gateway agents`."""

import asyncio
import sys
from dataclasses import asdict

import click

from gateway.cli.operator import Operator
from gateway.cli.output import json_option, print_json, say

_NONE_READY = 4


@click.command()
@json_option
@click.pass_obj
def agents(operator: Operator, as_json: bool) -> None:
    """Say whether each agent is installed and signed in. Exits with 4 if none is."""
    from gateway.cli import health_checks

    report = []
    for name, agent in operator.config.agents.items():
        findings = asyncio.run(health_checks.check_agent(operator.config, name))
        ready = health_checks.passed(findings)
        report.append({"name": name, "ready": ready, "findings": [asdict(f) for f in findings]})
        if not as_json:
            say(f"Agent {name}, in {agent.workspace}", "green" if ready else "red")
            for finding in findings:
                say(f"  {finding.text} {finding.fix}".rstrip())
    if as_json:
        print_json(report)
    sys.exit(0 if any(agent["ready"] for agent in report) else _NONE_READY)
