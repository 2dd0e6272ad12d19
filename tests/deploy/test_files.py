import fnmatch
import os
import plistlib
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from gateway.cli.deploy.managers import (
    DeployError,
    Launchd,
    LaunchdForJoin,
    Service,
    Systemd,
    SystemdForJoin,
)

PROJECT = Path(__file__).parents[2]
AWKWARD = """/a b/100%h/$HOME/"q"/'s'/\\n/<&>/é"""


def written(manager, service) -> list[Path]:
    for file, text in (files := manager.render(service)).items():
        file.write_text(text)
    return list(files)


@pytest.mark.parametrize("kind", [Systemd, Launchd])
def test_the_examples_are_what_the_templates_give(kind):
    """After changing a template, make the same change under deploy/."""
    manager = kind(PROJECT / "deploy" / kind.name)
    examples = {file: file.read_text() for file in manager.folder.iterdir()}
    assert examples == manager.render(manager.installed())


def test_the_templates_are_package_data():
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())
    patterns = project["tool"]["setuptools"]["package-data"]["*"]
    for name in (*Systemd.files, *Launchd.files, *SystemdForJoin.files, *LaunchdForJoin.files):
        assert any(fnmatch.fnmatch(f"templates/{name}", pattern) for pattern in patterns)


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
@pytest.mark.parametrize("kind", [Systemd, SystemdForJoin])
def test_systemd_accepts_the_units_and_reads_paths_as_they_were_meant(tmp_path, kind):
    (python := tmp_path / "my python 100%").symlink_to(sys.executable)
    service = Service(str(python), AWKWARD, AWKWARD)
    units = written(kind(tmp_path), service)
    assert kind(tmp_path).installed() == service

    def verify(**more):
        env = dict(PATH=os.environ["PATH"], HOME=tmp_path, XDG_RUNTIME_DIR=tmp_path, **more)
        command = ["systemd-analyze", "--user", "--man=no", "--generators=no", "verify", *units]
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)

    done = verify()
    assert done.returncode == 0 and "gateway" not in done.stderr, done.stderr
    parsed = verify(SYSTEMD_LOG_LEVEL="debug").stdout
    assert "KillMode: process" in parsed and f"Environment: PATH={AWKWARD}\n" in parsed


@pytest.mark.parametrize("kind", [Launchd, LaunchdForJoin])
def test_the_plist_is_valid_and_spares_the_host(tmp_path, kind):
    service = Service(AWKWARD, AWKWARD, AWKWARD, AWKWARD)
    (file,) = written(kind(tmp_path), service)
    job = plistlib.loads(file.read_bytes())
    assert job["AbandonProcessGroup"] and job["KeepAlive"] == {"SuccessfulExit": False}
    assert f"{job['Label']}.plist" == file.name and kind(tmp_path).installed() == service


@pytest.mark.parametrize("service", [Service("/p", "/c\nExecStop=x", "/"), Service('/"', "/", "/")])
def test_a_path_that_no_unit_can_hold_is_refused(tmp_path, service):
    with pytest.raises(DeployError):
        Systemd(tmp_path).render(service)
