"""Ending every sandbox before the outer host ends, which would give nothing in them its grace."""

import asyncio
from contextlib import suppress
from pathlib import Path

from gateway.hosts import sandboxed
from gateway.sandboxes import activity, command, records
from gateway.sandboxes.plan import Plan


async def shut_down_sandboxes(state_dir: Path) -> None:
    """It needs no gateway. Whatever does not answer is left to end with the outer host."""
    found = await asyncio.to_thread(records.load, state_dir)
    await asyncio.gather(*(_shut_down(state_dir, record.plan) for record in found))


async def _shut_down(state_dir: Path, plan: Plan) -> None:
    socket = sandboxed.socket_path(state_dir, plan.name)
    with suppress(OSError, *activity.NO_ANSWER):
        async with asyncio.timeout(sandboxed.GRACE), sandboxed.SandboxClient(socket) as inside:
            # A busy one's record stays, for the next gateway to tell what became of its work.
            if not await activity.is_busy(inside):
                await asyncio.to_thread(records.delete, state_dir, plan)
            await inside.shutdown()
    with suppress(OSError):
        await asyncio.to_thread(command.clear, state_dir, plan, with_host_files=False)
