"""A git repository of releases made from this source, and an environment to install them in."""

import asyncio
import shutil
import site
import subprocess
import sysconfig
import venv
from pathlib import Path

import tomlkit

PROJECT = Path(__file__).parents[2]
OFFLINE = {"PIP_NO_INDEX": "1", "PIP_COMPILE": "0", "PIP_NO_CACHE_DIR": "1"}
_AUTHOR = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "test"), ("EMAIL", "test@example.invalid"))
}


class Releases:
    """From now on, `gateway` runs in a new environment that sees this one's packages."""

    def __init__(self, gateway):
        self.repository, root = gateway.root / "repository", gateway.root / "venv"
        self.python = root / "bin" / "python"
        self._env = gateway.env
        gateway.env |= OFFLINE
        gateway.command = [str(self.python), "-m", "gateway"]
        venv.create(root, symlinks=True)
        packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(root)}))
        (packages / "outer.pth").write_text("\n".join(site.getsitepackages()))
        litter = shutil.ignore_patterns("__pycache__", "*.egg-info", "testing")
        for folder in ("gateway", "plugins/gateway_claude"):
            shutil.copytree(PROJECT / folder, self.repository / folder, ignore=litter)
        shutil.copy(Path(__file__).with_name("build_backend.py"), self.repository)

    async def run(self, *argv, cwd=None) -> str:
        done = await asyncio.to_thread(
            subprocess.run,
            argv,
            cwd=cwd or self.repository,
            env=self._env | _AUTHOR,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    async def publish(self, version, *, migration=None, tag=None):
        project = {
            "name": "coding-agent-gateway",
            "version": version,
            "entry-points": {"gateway": {"claude": "gateway_claude"}},
        }
        build = {"requires": [], "build-backend": "build_backend", "backend-path": ["."]}
        text = tomlkit.dumps({"build-system": build, "project": project})
        (self.repository / "pyproject.toml").write_text(text)
        if migration:
            (self.repository / "gateway/store/migrations/999_next.sql").write_text(migration)
        await self.run("git", "init", "--quiet")
        await self.run("git", "add", ".")
        await self.run("git", "commit", "--quiet", "--allow-empty", "--message", version)
        await self.run("git", "tag", "--annotate", tag or f"v{version}", "--message", version)

    async def install(self, *what):
        await self.run(self.python, "-m", "pip", "install", *what, cwd="/")

    async def build_into(self, folder):
        folder.mkdir(exist_ok=True)
        build = f"import build_backend; print(build_backend.build_wheel({str(folder)!r}))"
        return folder / await self.run(self.python, "-B", "-c", build)
