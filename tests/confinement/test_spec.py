"""From `confine` to what a sandbox may reach. No sandbox is built here."""

import os
import sys

import pytest

from gateway.api import LaunchError, Needs
from gateway.config import changes
from gateway.config.checking import check
from gateway.config.launches import plain_launch
from gateway.config.problems import ConfigError
from gateway.plugins.loader import Plugins
from gateway.sandboxes import programs, records
from gateway.sandboxes.plan import Plan
from gateway.sandboxes.spec import SpecBuilder
from gateway_confine import settings_file


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    for name in ("home", "work", "etc", "scratch"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return tmp_path


def config_of(root, file="etc/gateway.toml", **agent):
    table = {"backend": "claude", "workspace": str(root / "work"), "confine": True} | agent
    source = {"state_dir": str(root / "state"), "agents": {"main": table}}
    return check(root / file, source, Plugins())


def spec_of(root, folder=None, programs=(), **agent):
    config = config_of(root, **agent)
    plan = Plan.of(config, "main", folder or config.agents["main"].workspace)
    return SpecBuilder(config, plan).build(Needs(programs=programs), root / "scratch")


def program(file, text="#!/bin/sh\n"):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    file.chmod(0o755)
    return file


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        ("yes", "expected true, false, or a table"),
        ({"netwrok": []}, "network"),
        ({"network": "example.org"}, "network"),
        ({"network": ["https://example.org"]}, "a host with an optional port"),
        ({"network": ["*"]}, "a host with an optional port"),
        ({"network": ["*.org"]}, "a host with an optional port"),
        ({"network": ["example.org:70000"]}, "a host with an optional port"),
        ({"memory": 4}, 'such as "512M" or "4G"'),
        ({"memory": "4M"}, "no agent starts"),
        ({"processes": 0}, "processes"),
    ],
)
def test_a_mistake_in_confine_is_named(root, value, complaint):
    with pytest.raises(ConfigError) as raised:
        config_of(root, confine=value)
    assert complaint in str(raised.value)


def test_the_forms_of_confine(root):
    assert config_of(root, confine=False).agents["main"].confine is None
    table = {"network": ["*.Example.org", "[::1]:80"], "read": ["~/docs", "x"], "memory": "1.5G"}
    confine = config_of(root, confine=table).agents["main"].confine
    assert confine.network == ("*.example.org", "[::1]:80")
    assert confine.read == (root / "home/docs", root / "etc/x")
    assert confine.memory == 3 * 2**29


def test_a_reload_says_when_a_sandbox_opens_more(root):
    wider = config_of(root, confine={"network": ["example.org"]})
    plain, none = config_of(root), config_of(root, confine=False)

    assert changes.widenings(plain, wider) == ["agents.main may now reach example.org"]
    assert changes.widenings(plain, none) == ["agents.main is no longer confined"]
    assert changes.widenings(none, plain) == changes.widenings(wider, plain) == []


def test_from_a_confined_agent_any_other_allows_more(root):
    others = [{"confine": False}, {"confine": {"read": ["~"]}}, {"workspace": str(root / "etc")}]
    confined = config_of(root).agents["main"]
    agents = [config_of(root, **table).agents["main"] for table in others]

    assert all(agent.allows_more_than(confined) for agent in agents)
    assert not confined.allows_more_than(confined)
    assert not confined.allows_more_than(agents[0])


def test_the_files_of_a_sandbox_that_has_long_not_run_are_deleted(root):
    config = config_of(root)
    old, running, current = (Plan(name, "main", root / "work") for name in "abc")
    for plan in (old, running, current):
        (folder := plan.host_folder(config.state_dir)).mkdir(parents=True)
        (folder / "link").symlink_to(root / "home")
        os.utime(folder, (0, 0))
    (root / "home" / "kept").touch()
    records.save(config.state_dir, records.Record(running))
    SpecBuilder(config, current).build(Needs(), root / "scratch")

    records.prune(config.state_dir, before=1000)

    assert sorted(each.name for each in folder.parent.iterdir()) == ["b", "c"]
    assert (root / "home" / "kept").exists()


async def test_outside_a_sandbox_a_confined_agents_launch_runs_nothing(root):
    _, launch = plain_launch(config_of(root), "main")
    with pytest.raises(PermissionError, match="main is confined"):
        await launch.workspace.run(["true"], timeout=5)


@pytest.mark.parametrize(
    ("agent", "complaint"),
    [
        ({"file": "work/gateway.toml"}, "Move it to a folder of its own"),
        ({"workspace": "~"}, "holds the account's home"),
        ({"env": {"CLAUDE_CONFIG_DIR": "../home/.claude"}}, "also used outside the sandbox"),
        ({"env": {"HOME": "../home"}}, "also used outside the sandbox"),
    ],
)
def test_a_layout_that_would_leak_is_refused(root, agent, complaint):
    with pytest.raises(LaunchError, match=complaint):
        spec_of(root, **agent)


def test_a_link_that_an_agent_could_have_made_opens_nothing(root):
    (root / "home" / "keys").mkdir()
    link = root / "work" / "sub"
    link.symlink_to(root / "home" / "keys")

    with pytest.raises(LaunchError, match="sub is a link"):
        spec_of(root, confine={"write": [str(link)]})
    with pytest.raises(LaunchError, match="sub is a link"):
        spec_of(root, folder=link, projects={"sub": str(link)})


def test_a_program_is_opened_with_its_packages_and_its_interpreter(root):
    interpreter = program(root / "home/node/bin/node")
    script = program(root / "home/lib/node_modules/agent/cli.js", "#!/usr/bin/env node\n")
    (link := interpreter.with_name("agent")).symlink_to(script)

    spec = spec_of(root, programs=["agent"], env={"PATH": str(link.parent)})

    assert [path for path in spec.read if path.is_relative_to(root / "home")] == [
        root / "home/lib/node_modules",
        interpreter,
    ]
    assert spec.links[link] == str(script)


def test_a_program_that_the_agent_can_write_opens_nothing_and_builds_no_sandbox(root, monkeypatch):
    private = program(root / "home" / "private.sh")
    script = program(root / "work/bin/agent", f"#!{private}\n")
    (link := script.with_name("link")).symlink_to(private)
    monkeypatch.setenv("PATH", f"{script.parent}:.:/usr/bin")

    spec = spec_of(root, programs=[str(script), str(link)])

    assert private not in spec.read
    assert spec.env["PATH"] == "/usr/bin"


def test_a_path_that_the_runtime_would_take_for_a_pattern_is_refused(root):
    (folder := root / "[draft]").mkdir()
    with pytest.raises(LaunchError, match="for patterns"):
        settings_file.settings(spec_of(root, workspace=str(folder)), [])


@pytest.mark.skipif(sys.platform != "linux", reason="only there has a sandbox its own /tmp")
def test_a_tmp_that_could_only_be_read_is_refused(root):
    with pytest.raises(LaunchError, match="must write to /tmp"):
        settings_file.settings(spec_of(root, confine={"read": ["/tmp"]}), [])


def test_a_new_project_in_an_opened_folder_makes_a_new_sandbox_which_hides_it(root):
    def name(**projects):
        config = config_of(root, confine={"read": ["~/code"]}, projects=projects)
        return Plan.of(config, "main", root / "work").name

    (root / "home/code/shop").mkdir(parents=True)
    (root / "home/elsewhere").mkdir()

    assert name() == name(other="~/elsewhere") != name(shop="~/code/shop")


def test_the_gateway_may_be_installed_in_one_of_the_agents_projects(root, monkeypatch):
    (python := root / "code/gateway/.venv/bin/python").parent.mkdir(parents=True)
    python.symlink_to(program(root / "python3"))
    prefix = python.parents[1]
    monkeypatch.setattr(sys, "prefix", str(prefix))
    monkeypatch.setattr(programs, "gateway_code", lambda: [python, prefix])

    spec = spec_of(root, folder=prefix.parent, project_roots=[str(root / "code")])

    assert root / "python3" in spec.read
    assert prefix in spec.read_only


def test_the_hosts_that_this_machine_runs_for_other_gateways_stay_hidden(root, monkeypatch):
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)
    (joined := root / "home/.local/state/gateway-machine").mkdir(parents=True)
    assert joined in spec_of(root, confine={"read": ["~"]}).hidden
