"""Ending the processes that no session knows. A crash or a lost reply can leave one."""

from gateway.machines.machine import Machine
from gateway.sessions.launch import Launcher
from gateway.sessions.pool import ProcessPool


async def end_strays(machine: Machine, pool: ProcessPool, launcher: Launcher) -> None:
    """None of them was ever given any work."""
    launches = await machine.hosts.launches()
    known = {session.process.launch_id for session in pool.sessions(machine.name)}
    strays = [
        (host, launch)
        for host, launch in launches
        if not (launch in known or launcher.is_unrecorded(launch) or machine.hosts.is_own(launch))
    ]
    for host, launch in strays:
        await host.forget(launch)
