from itertools import islice

import aiohttp
import pytest

from gateway.api import (
    ChannelError,
    OutcomeUnknown,
    Refused,
    http_failure,
    read_upload,
    reconnect_backoff,
)


@pytest.mark.parametrize(
    ("cause", "kind"),
    [
        (aiohttp.ConnectionTimeoutError(), ChannelError),
        (503, ChannelError),
        (aiohttp.SocketTimeoutError(), OutcomeUnknown),
        (aiohttp.ServerDisconnectedError(), OutcomeUnknown),
        (502, OutcomeUnknown),
    ],
)
def test_only_a_call_that_cannot_have_arrived_has_a_known_outcome(cause, kind):
    error = http_failure("why", cause)
    assert (type(error), str(error)) == (kind, "why")


def test_reconnecting_lags_by_a_tenth_of_the_outage_and_15_seconds_at_most():
    pauses = list(islice(reconnect_backoff(), 100))
    assert all(pause <= 0.25 + sum(pauses[:n]) / 10 for n, pause in enumerate(pauses))
    assert max(pauses) == pauses[-1] == 15


async def test_an_upload_gets_a_name_that_fits_in_a_header(tmp_path):
    file = tmp_path / "é\r\n.txt"
    with pytest.raises(Refused, match=r"cannot read é__\.txt: No such file"):
        await read_upload(file)
    file.write_bytes(b"data")
    assert await read_upload(file) == ("é__.txt", b"data")
