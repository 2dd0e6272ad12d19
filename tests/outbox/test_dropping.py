"""A message that the operator has dropped is never delivered."""

import pytest

from gateway.builtin.operations.outbox import OneMessage, OutboxOperations, Retry
from gateway.channels.rate_limiter import RateLimiter
from gateway.contract.extension import NotFound
from gateway.testing import eventually

pytestmark = pytest.mark.parametrize("delivery", ["telegram"], indirect=True)


@pytest.fixture
def operations(delivery):
    return OutboxOperations(delivery.db, delivery.sender)


@pytest.mark.parametrize("restarted", [False, True])
async def test_retry_and_then_drop_during_a_flood_limit(delivery, operations, restarted):
    delivery.api.fail_next(delivery.api.SEND, 429, retry_after=2)
    await delivery.post("unwanted")

    async def delayed():
        return [entry for entry in await operations.listing(None) if entry["error"]]

    [entry] = await eventually(delayed)
    if restarted:
        delivery.running.limiter = RateLimiter()
    await operations.retry(Retry(id=entry["id"]))
    await eventually(lambda: delivery.running.limiter.delay(delivery.to.chat, ()))
    await operations.drop(OneMessage(id=entry["id"]))
    await delivery.deliver("wanted")

    assert delivery.texts == ["wanted"]


async def test_a_message_that_is_on_its_way_is_not_called_dropped(delivery, operations):
    delivery.api.delay_next(delivery.api.SEND, 0.5)
    await delivery.post("too late")
    await eventually(lambda: any(call.method == delivery.api.SEND for call in delivery.api.calls))

    with pytest.raises(NotFound, match="no undelivered message"):
        await operations.drop(OneMessage(id=1))
    assert delivery.texts == ["too late"]
