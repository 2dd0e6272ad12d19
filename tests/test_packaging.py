"""The product works when it is installed, and not only from a checkout."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def run(*command, **options):
    done = subprocess.run(
        command, capture_output=True, text=True, stdin=subprocess.DEVNULL, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_runs_from_an_installation(tmp_path, origin):
    source, venv = tmp_path / "source", tmp_path / "venv"
    for folder in ("gateway", "plugins"):
        shutil.copytree(
            ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, source)
    env = {"HOME": str(tmp_path), "PATH": "/usr/local/bin:/usr/bin:/bin", "PIP_NO_INDEX": "1"}

    # It borrows the dependencies. A folder named in a .pth file has its own .pth files ignored,
    # so the checkout's editable installation stays out of reach.
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    (site,) = venv.glob("lib/*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    pip, offline = (venv / "bin/python", "-m", "pip"), ("--no-deps", "--no-build-isolation")
    if origin == "wheel":
        run(*pip, "wheel", *offline, "-w", tmp_path, source, env=env)
        (target,) = tmp_path.glob("*.whl")
    else:
        identity = ("-c", "user.name=test", "-c", "user.email=test@localhost")
        for step in (("init",), ("add", "."), (*identity, "commit", "-m", "Release")):
            run("git", *step, cwd=source, env=env)
        target = f"git+{source.as_uri()}"
    run(*pip, "install", *offline, "--ignore-installed", "--no-compile", target, env=env)
    shutil.rmtree(source)

    where = run(
        venv / "bin/python", "-c", "import gateway; print(gateway.__file__)", cwd=tmp_path, env=env
    )
    assert where.startswith(str(site))
    shown = run(venv / "bin/gateway", "demo", cwd=tmp_path, env=env)
    for line in (
        "SCRIPTED",
        "[Allow]",
        "[Steps]  [Diff]  [Undo]",
        "as it was before the turn",
        "reviewer is back",
        "not a word was lost",
        "left 0 processes",
    ):
        assert line in shown
