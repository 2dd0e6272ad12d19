"""`gateway agents`."""

import asyncio
import sys
from dataclasses import asdict, replace

import click

from gateway.cli.operator import Operator
from gateway.cli.output import json_option, print_json, say

_NONE_READY = 4


@click.command()
@json_option
@click.pass_obj
def agents(operator: Operator, as_json: bool) -> None:
    """Say whether each agent is installed and signed in. Exits with 4 if none is."""
    from gateway.cli import health_checks, machine_checks

    config, report = operator.config_in_use, []
    machines = asyncio.run(machine_checks.check_machines(config))
    for name, agent in config.agents.items():
        if agent.machine:
            by_machine = {m: machines[m].agents[name] for m in config.machines_of(name)}
            ready = any(map(health_checks.passed, by_machine.values()))
            findings = [
                replace(finding, text=f"On {machine}: {finding.text}")
                for machine, found in by_machine.items()
                for finding in found
            ]
        else:
            findings = list(asyncio.run(health_checks.check_agent(config, name)))
            ready = health_checks.passed(findings)
        report.append({"name": name, "ready": ready, "findings": [asdict(f) for f in findings]})
        if not as_json:
            say(f"Agent {name}, in {agent.workspace}", "green" if ready else "red")
            for finding in findings:
                say(f"  {finding.text} {finding.fix}".rstrip())
    if as_json:
        print_json(report)
    sys.exit(0 if any(agent["ready"] for agent in report) else _NONE_READY)
