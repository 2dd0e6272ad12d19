"""Real upgrades, by git and pip, with no network."""

import asyncio
import json
import sqlite3
from contextlib import closing

import pytest
from packaging.version import Version

from gateway.api import UserError
from gateway.builtin.updates.origins import Checkout, Git, Repository, origin_in
from gateway.builtin.updates.runner import CommandRunner
from gateway.builtin.updates.updater import UPDATE_TIMEOUT
from gateway.testing import Say, Tool, eventually
from tests.updates.releases import Releases


@pytest.fixture
async def releases(gateway):
    releases = Releases(gateway)
    await releases.publish("1.0.0")
    return releases


@pytest.fixture
def git(gateway):
    return Git(CommandRunner(None, 120), gateway.env)


def tables(gateway) -> list[str]:
    with closing(sqlite3.connect(gateway.state_dir / "gateway.db")) as db:
        return [name for (name,) in db.execute("SELECT name FROM sqlite_master")]


@pytest.mark.timeout(2 * UPDATE_TIMEOUT)
async def test_from_one_tag_to_the_next_during_a_turn(gateway, releases, chat, model):
    await releases.install(f"git+{releases.repository.as_uri()}@v1.0.0")
    gateway.agent["permissions"], gateway.agent["allowed_tools"] = "ask", ["Bash"]
    gate = asyncio.Event()
    model.script("work", Tool("Bash", {"command": "echo x >> ran"}), Say("finished", gate=gate))
    await gateway.start()
    chat.say("work")
    await model.wait_for("work", 2)
    agent = (await gateway.session(state="working"))["pid"]
    before = await gateway.call("status")

    # This one fails only on a database that has a session in it.
    await releases.publish(
        "1.1.0",
        migration="CREATE TABLE next (a CHECK (0)); INSERT INTO next SELECT 1 FROM sessions",
    )
    failed = await gateway.cli("update")
    assert failed.code == 1 and "CHECK" in failed.stderr and "Nothing was changed" in failed.stderr
    assert (await gateway.call("status"))["started_at"] == before["started_at"]

    await releases.publish("1.2.0", migration="CREATE TABLE next (a)")
    await releases.publish("2.0.0rc1")
    debris = gateway.state_dir / "updates" / "scratch"
    (debris / "environment" / "bin" / "python").mkdir(parents=True)
    (debris / "gateway.db").write_text("half a copy")
    chat.say("/update gateway --check")
    await chat.press(await chat.sees("1.0.0: 1.2.0 is available"), "Update gateway")
    # Two runs of pip and a trial can outlast the usual wait on a busy machine.
    await chat.sees("Updated gateway from 1.0.0 to 1.2.0", timeout=UPDATE_TIMEOUT)

    async def restarted():
        result = await gateway.cli("status", "--json")
        return result.code == 0 and result.json()["version"] == "1.2.0"

    await eventually(restarted, "the new release")
    assert (await gateway.session(state="working"))["pid"] == agent
    assert "next" in tables(gateway) and not debris.exists()
    gate.set()
    await chat.sees("finished")
    assert (gateway.workspace / "ran").read_text() == "x\n" and len(model.calls_for("work")) == 2
    assert "stays at 1.2.0" in (await gateway.cli("update")).stdout
    assert not [message for message in chat.messages if "ended during" in message.text]


async def test_an_editable_checkout_is_updated_with_no_gateway_running(gateway, releases):
    clone = gateway.root / "clone"
    await releases.run("git", "clone", "--quiet", ".", clone)
    await releases.install("--editable", clone)
    await releases.publish("1.1.0")
    gateway.save()
    outcome = (await gateway.cli("update", "--json")).json()
    assert outcome == {
        "name": "gateway",
        "before": "1.0.0",
        "after": "1.1.0",
        "changed": True,
        "restarting": False,
        "output": None,
        "others": [],
    }
    where = "import gateway; print(gateway.__file__)"
    assert (await releases.run(releases.python, "-c", where, cwd="/")).startswith(str(clone))
    assert '"1.1.0"' in (clone / "pyproject.toml").read_text()
    assert not gateway.processes() and not (gateway.state_dir / "gateway.db").exists()


async def test_the_newest_wheel_beside_the_installed_one_is_taken(gateway, releases):
    wheels = gateway.root / "wheels #1"
    await releases.install(await releases.build_into(wheels))
    for name in ("another_project-9.0-py3-none-any.whl", "junk.whl"):
        (wheels / name).touch()
    await releases.publish("1.10.0")
    await releases.build_into(wheels)
    await gateway.start()
    assert "from 1.0.0 to 1.10.0. It restarts" in (await gateway.cli("update", "gateway")).stdout
    assert (await gateway.call("status"))["version"] == "1.10.0"


async def test_only_tags_that_are_versions_are_releases(releases, git):
    await releases.publish("1.1", tag="1.1")
    for tag in ("nightly", "20300101"):
        await releases.run("git", "tag", tag)
    found = await Repository(releases.repository.as_uri(), None).releases(git)
    assert {str(release.version) for release in found} == {"1.0.0", "1.1"}
    assert await releases.run("git", "rev-parse", "HEAD") in [release.ref for release in found]


async def test_a_checkout_keeps_its_own_work_and_is_put_back_after_a_failure(
    gateway, releases, git
):
    clone = gateway.root / "clone"
    await releases.run("git", "clone", "--quiet", ".", clone)
    await releases.publish("1.1.0")
    checkout = Checkout(clone, editable=True)
    (release,) = (r for r in await checkout.releases(git) if r.version == Version("1.1.0"))
    (clone / "gateway" / "api.py").write_text("mine")
    with pytest.raises(UserError, match="uncommitted"):
        await checkout.for_trial(git, release, gateway.root)
    await releases.run("git", "commit", "--quiet", "-am", "mine", cwd=clone)
    with pytest.raises(UserError, match="has commits"):
        await checkout.for_trial(git, release, gateway.root)
    await releases.run("git", "reset", "--quiet", "--hard", "v1.0.0", cwd=clone)
    with pytest.raises(UserError, match="pip failed"):
        async with checkout.for_install(git, release):
            assert '"1.1.0"' in (clone / "pyproject.toml").read_text()
            raise UserError("pip failed")
    assert '"1.0.0"' in (clone / "pyproject.toml").read_text()


@pytest.mark.parametrize(
    "record",
    [
        None,
        {"url": "https://example.invalid/a-1-py3-none-any.whl", "archive_info": {}},
        {"url": "https://example.invalid/a", "vcs_info": {"vcs": "hg"}},
    ],
)
def test_a_gateway_from_anywhere_else_is_not_looked_up_by_name(record):
    assert origin_in(record and json.dumps(record)) is None
