"""What a shell's profile prints is in the log, but is not the program's output."""

import pytest

from gateway.host.services.shell import PROFILE_END, ProfileFilter
from gateway.testing import eventually
from tests.host.services import WAITS_FOR_GO


@pytest.fixture
def profile(services):
    services.environment |= {"SHELL": "/bin/bash", "HOME": str(services.folder)}
    return services.folder / ".bash_profile"


async def test_a_profiles_greeting_is_not_readiness_and_ends_no_wait(services, profile):
    profile.write_text(f"echo ready for login; {WAITS_FOR_GO}; printf 'ready when you are'")
    await services.start("echo ready to serve; cat", ready={"log": r"^ready \w+"}, timeout=0)
    await eventually(services.log, "the greeting")
    assert (await services.ask("wait", pattern="ready", timeout=0.2))["timed_out"]

    services.go()
    assert await services.prints(r"ready \w+") == "ready to"
    assert (await services.reaches("ready"))["ready_match"] == "ready to"
    assert await services.log() == "ready for login\nready when you areready to serve\n"


async def test_a_profile_that_exits_leaves_the_service_failed_and_never_ready(services, profile):
    profile.write_text("echo ready; exit 3")
    ended = await services.start("echo ready", ready={"log": "ready"})
    assert (ended["state"], ended["exit_code"], ended["ready_at"]) == ("failed", 3, None)


def test_the_end_of_the_profile_is_found_wherever_the_output_is_split():
    output = b"hi \x1b[1m" + PROFILE_END + b"up"
    for split in range(len(output)):
        seen = []
        take = ProfileFilter(seen.append, lambda seen=seen: seen.append(b"|"))
        take(output[:split])
        take(output[split:])
        assert b"".join(seen) == b"hi \x1b[1m|up"
