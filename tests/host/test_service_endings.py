"""How services end, come back and are reported, also when the host itself ends."""

import asyncio
import json
import os
import shutil

import pytest

from gateway.host.services import policy
from gateway.hosts.client import HostClient, HostError, StaleController, stop_everything
from gateway.testing import eventually
from tests.host.hosts import STUBBORN, alive, crash_host, gone
from tests.host.services import NO_PAUSES, OWNER, WAITS_FOR_GO, ServiceClient

LONG_PAUSES = NO_PAUSES.replace("0.01", "600")
SHORT_GRACE = "import gateway.host.services.operations as o; o._STOP_GRACE = 0.5"


def outcomes(completions) -> list[tuple[str, str, int | None]]:
    return [tuple(c["service"][k] for k in ("name", "state", "exit_code")) for c in completions]


def edit_record(hosts, name, **fields) -> None:
    path = next(hosts.files.glob(f"services/{name}-*/service.json"))
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


async def test_stop_kills_a_stubborn_tree_and_ends_in_exited_whatever_the_code(hosts, services):
    await hosts.host(prelude=SHORT_GRACE)
    script = 'trap "exit 7" TERM; sh -c "$1" & wait'
    spec = {"args": ["-c", script, "sh", STUBBORN], "ready": {"log": r"\d+\n"}, "owner": OWNER}
    grandchild = int((await services.start("", **spec))["ready_match"])

    stopping = asyncio.create_task(services.ask("stop"))
    await asyncio.sleep(0)
    with pytest.raises(HostError, match="its state is stopping"):
        await services.ask("send", text="too late")
    stopped = await stopping

    assert (stopped["state"], stopped["exit_code"], stopped["pid"]) == ("exited", 7, None)
    assert not alive(grandchild)
    assert await services.ask("stop") == stopped
    assert await services.completions() == []


async def test_what_outlives_a_services_root_is_ended_with_it(services):
    await services.finish("sleep 600 & echo $!", pty=False)
    assert not alive(int(await services.log()))


async def test_restart_launches_the_stored_spec_whether_or_not_it_has_ended(services):
    first = await services.start(
        "echo $A; sleep 600", env={"A": "a"}, ready={"log": "a"}, owner=OWNER
    )
    second = await services.ask("restart")
    await services.ask("stop")
    third = await services.ask("restart")

    assert [run["state"] for run in (second, third)] == ["ready", "ready"]
    assert not alive(first["pid"]) and alive(third["pid"])
    assert (third["id"], third["restarts"], third["owner"]) == (first["id"], 2, OWNER)
    assert await services.completions() == []


async def test_policies_relaunch_and_only_the_final_exit_makes_a_completion(hosts, services):
    await hosts.host(prelude=NO_PAUSES)
    third_time_lucky = "echo x >> tries; [ $(wc -l < tries) -eq 3 ]"
    lucky = await services.finish(third_time_lucky, restart="on-failure", owner=OWNER)
    assert (lucky["state"], lucky["restarts"]) == ("exited", 2)

    await services.start(
        "echo x >> runs; [ $(wc -l < runs) -lt 3 ] || sleep 600", "a", restart="always"
    )
    await services.start("", "b", program="missing", pty=False, restart="on-failure", owner=OWNER)

    async def restarted_twice(name):
        return (await services.ask("describe", name))["restarts"] >= 2

    for name in "ab":
        await eventually(lambda name=name: restarted_twice(name), "two restarts")
        assert (await services.ask("stop", name))["state"] == "exited"
    assert outcomes(await services.completions()) == [("s", "exited", 0)]


def test_quick_exits_back_off_to_30_seconds_and_a_long_run_resets_that():
    runs = [0, 1, 29, 0, 0, 0, 30, 0]
    assert list(map(policy.RelaunchDelays().after, runs)) == [2, 4, 8, 16, 30, 30, 1, 2]


async def test_during_the_back_off_readiness_is_cleared_and_stop_cancels_the_relaunch(
    hosts, services
):
    await hosts.host(prelude=LONG_PAUSES)
    await services.start("echo up; exit 1", restart="always", ready={"log": "up"}, owner=OWNER)
    waiting = await services.reaches("restarting")

    assert (waiting["ready_at"], waiting["ready_match"], waiting["exit_code"]) == (None, None, 1)
    assert await services.ask("describe") == waiting
    assert (await services.ask("stop"))["state"] == "exited"
    assert (await services.log(), await services.completions()) == ("up\n", [])


async def test_list_has_the_live_oldest_first_and_then_the_ten_that_ended_last(services):
    await services.start("sleep 600", "old", pty=False)
    for number in range(11):
        await services.start("", f"e{number}", program="missing", pty=False)
    await services.start("sleep 600", "new", pty=False)

    assert await services.names() == ["old", "new", *(f"e{n}" for n in range(10, 0, -1))]
    assert (await services.ask("describe", "e0"))["state"] == "failed"


async def test_a_detached_service_outlives_hosts_and_is_adopted(hosts, services, client):
    services.environment["CREDENTIAL"] = "hush"
    started = await services.start("echo up; sleep 600", detached=True, ready={"log": "up"})
    attached = await services.start("sleep 600", "attached", persist=True)
    assert started["persist"]

    await client.replace()
    assert not alive(attached["pid"])
    await crash_host(client)
    await stop_everything(hosts.state_dir)

    adopted = await services.ask("describe")
    assert (adopted["state"], adopted["pid"]) == ("ready", started["pid"])
    assert not any("hush" in path.read_text() for path in hosts.files.glob("services/*/*"))
    assert (await services.log(), await services.completions()) == ("up\n", [])
    await services.ask("stop")
    assert not alive(started["pid"])


async def test_a_copy_of_the_state_directory_adopts_nothing(hosts, services):
    pid = (await services.start("sleep 600", detached=True))["pid"]
    shutil.copytree(hosts.files / "services", hosts.directory / "copy" / "host" / "services")

    async with HostClient(hosts.directory / "copy") as other:
        try:
            await ServiceClient(other, services.folder).reaches("exited")
        finally:
            await other.shutdown()
    assert alive(pid)


async def test_an_adopted_services_exit_is_noticed_and_has_no_code(services, client):
    await services.start(f"{WAITS_FOR_GO}; exit 5", detached=True, owner=OWNER)
    await client.replace()
    services.go()

    assert outcomes(await services.completions(30)) == [("s", "exited", None)]


async def test_an_adopted_service_is_relaunched_with_its_environment(hosts, services, client):
    services.environment["WORD"] = "kept"
    started = await services.start("echo $WORD; exec sleep 600", detached=True, restart="always")
    await services.prints("kept")
    await crash_host(client)
    await hosts.host(prelude=NO_PAUSES)
    await client.ping()
    os.kill(started["pid"], 9)

    assert (await services.ask("logs", follow=True, cursor=5))["text"] == "kept\n"


async def test_a_detached_service_that_ended_with_no_host_yields_one_completion(services, client):
    pid = (await services.start(WAITS_FOR_GO, detached=True, restart="always", owner=OWNER))["pid"]
    await crash_host(client)
    services.go()
    await gone(pid)

    assert outcomes(first := await services.completions(30)) == [("s", "exited", None)]
    await client.replace()
    assert await services.completions() == first


async def test_after_a_host_crash_survivors_are_killed_and_reported_once(hosts, services, client):
    ended = await services.finish("exit 2", "ended")
    await services.finish("true", "garbled")
    spec = {"ready": {"log": r"\d+"}, "restart": "always", "owner": OWNER}
    pid = (await services.start("", program="env", args=["-i", "sh", "-c", STUBBORN], **spec))[
        "pid"
    ]
    await crash_host(client)
    next(hosts.files.glob("services/garbled-*/service.json")).write_text('{"spec": 1')

    [completion] = await services.completions(30)
    assert not alive(pid)
    assert outcomes([completion]) == [("s", "exited", None)]
    assert completion["service"]["reason"] == "the host crashed"
    assert await services.ask("describe", "ended") == ended
    await client.replace()
    assert await services.completions() == [completion]


async def test_stopping_everything_ends_a_dead_hosts_services(hosts, services, client):
    args = ["-i", "sh", "-c", STUBBORN]
    pid = (await services.start("", program="env", args=args, ready={"log": r"\d+"}))["pid"]
    await crash_host(client)
    await stop_everything(hosts.state_dir)
    assert not alive(pid)


async def test_pending_completions_survive_a_killed_host_in_order_and_hold_the_name(
    hosts, services, client
):
    await services.finish("echo x >> runs; exit $(wc -l < runs)", owner=OWNER)
    await services.ask("restart")
    await services.reaches("failed")
    await crash_host(client)
    path = next(hosts.files.glob("services/*/service.json"))
    path.write_text(json.dumps(json.loads(path.read_text()) | {"state": "running"}))

    pending = await services.completions()
    assert outcomes(pending) == [("s", "failed", 1), ("s", "failed", 2)]
    assert pending[0]["id"] != pending[1]["id"] and pending[0]["owner"] == OWNER
    for completion in pending:
        with pytest.raises(HostError, match="has yet to be reported"):
            await services.start("true")
        await services.ask("acknowledge", completion=completion["id"])
    await crash_host(client)
    assert await services.completions() == []
    assert (await services.start("sleep 600"))["state"] == "running"


async def test_only_the_newest_gateway_acknowledges_even_under_a_new_host(hosts, services):
    await services.finish("true", owner=OWNER)
    newer = ServiceClient(hosts.client(controller=True), services.folder)
    [completion] = await newer.completions()

    for _ in range(2):
        with pytest.raises(StaleController):
            await services.ask("acknowledge", completion=completion["id"])
        assert await newer.completions() == [completion]
        await newer.client.replace()


async def test_a_service_with_no_owner_leaves_no_completion(services):
    await services.finish("exit 1")
    assert await services.completions() == []


async def test_only_a_persistent_service_holds_the_host_open_and_completions_are_kept(
    hosts, services
):
    host = await hosts.host(idle_exit=1)
    async with hosts.client(start=False) as visitor:
        early = ServiceClient(visitor, services.folder)
        await early.start(f"{WAITS_FOR_GO}; exit 6", "kept", persist=True, owner=OWNER)
        passing = await early.start("sleep 600", "passing", owner=OWNER)
    await asyncio.sleep(1.5)  # There is no event for a timer that rightly does not fire.
    assert alive(passing["pid"])

    services.go()
    await gone(host.pid, passing["pid"])
    pending = await services.completions()
    assert outcomes(pending) == [("kept", "failed", 6), ("passing", "exited", None)]


async def test_a_host_left_without_a_gateway_keeps_only_persistent_services(hosts):
    await hosts.host(abandon_after=0.05)
    services = ServiceClient(hosts.client(), hosts.directory)
    kept = await services.start("sleep 600", "kept", persist=True)

    assert "no gateway" in (await services.finish("sleep 600"))["reason"]
    assert alive(kept["pid"])


async def test_a_detached_services_restart_policy_outlives_the_host(hosts, services, client):
    await hosts.host(prelude=LONG_PAUSES)
    script = "[ -e ran ] && exec sleep 600; touch ran; exit 1"
    await services.start(script, detached=True, restart="on-failure", owner=OWNER)
    await services.reaches("restarting")
    await client.replace()
    relaunched = await services.ask("describe")
    assert (relaunched["state"], relaunched["restarts"]) == ("running", 1)

    await client.replace()
    await client.ping()
    os.kill(relaunched["pid"], 9)
    await services.ask("wait")
    assert (await services.ask("describe"))["state"] in ("restarting", "running")
    await services.ask("stop")
    assert await services.completions() == []


async def test_what_was_meant_for_an_earlier_service_of_that_name_is_refused(services):
    earlier = await services.finish("true")
    await services.start("cat")
    for op in ("restart", "send"):
        with pytest.raises(HostError, match="now names another service"):
            await services.ask(op, text="hello", service_id=earlier["id"])


@pytest.mark.parametrize("how", ["replace", "stop"])
async def test_a_service_that_ends_with_its_host_is_reported_once(hosts, services, client, how):
    await services.start("sleep 600", owner=OWNER, restart="always")
    await services.start("sleep 600", "ownerless")
    await (client.replace() if how == "replace" else stop_everything(hosts.state_dir))

    [completion] = await services.completions()
    assert "the gateway was shut down or its host replaced" in completion["service"]["reason"]
    await services.ask("acknowledge", completion=completion["id"])
    await client.replace()
    assert await services.completions() == []


async def test_what_a_host_of_the_first_release_has_just_stopped_is_reported_once(
    hosts, services, client
):
    for name in ("recent", "old"):
        await services.start("sleep 600", name, owner=OWNER)
        await services.ask("stop", name)
    await crash_host(client)
    edit_record(hosts, "recent", reason="the host shut down")
    edit_record(hosts, "old", reason="the host shut down", exited_at=1.0)

    [completion] = await services.completions()
    assert completion["service"]["name"] == "recent"
    await services.ask("acknowledge", completion=completion["id"])
    await client.replace()
    assert await services.completions() == []


async def test_a_service_from_before_a_reboot_is_reported_as_that(hosts, services, client):
    await services.start("sleep 600", owner=OWNER)
    await crash_host(client)
    await stop_everything(hosts.state_dir)
    edit_record(hosts, "s", started_at=1.0)

    [completion] = await services.completions(30)
    assert completion["service"]["reason"] == "the machine was restarted"
