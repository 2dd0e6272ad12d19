"""Taking a message that has done its job out of its chat."""

import asyncio
from itertools import islice

from gateway.base.backoff import backoff
from gateway.channels.channels import Channels
from gateway.contract.channel import ChannelError, Refused, Unreachable
from gateway.contract.views import Address

_ATTEMPTS = 8


async def delete_message(channels: Channels, at: Address, platform_id: str) -> None:
    """Try for a few minutes. If that fails, the message stays."""
    for pause in islice(backoff(1, 60), _ATTEMPTS):
        if not (running := channels.get(at.channel)):
            return
        try:
            async with running.calling(at.chat) as channel:
                await channel.delete(at.chat, platform_id)
            return
        except (Refused, Unreachable):
            return
        except ChannelError:
            await asyncio.sleep(max(pause, running.limiter.delay(at.chat, ())))
