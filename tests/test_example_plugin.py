"""The example plugin, installed with pip and driven as its author would drive it."""

import shutil
import subprocess
import sys
from pathlib import Path

from gateway.testing import Say, Tool, eventually

EXAMPLE = Path(__file__).parent.parent / "examples" / "gateway-folder"


def install(root: Path) -> Path:
    source = shutil.copytree(EXAMPLE, root / "source")  # A build leaves files beside its source.
    offline = ["--isolated", "--no-index", "--no-build-isolation", "--disable-pip-version-check"]
    command = [sys.executable, "-m", "pip", "install", *offline, "--target", root / "site", source]
    pip = subprocess.run(command, env={"HOME": str(root)}, capture_output=True, text=True)
    assert pip.returncode == 0, pip.stderr
    return root / "site"


async def test_an_outside_plugin_adds_a_channel_a_tool_and_a_command(gateway, model, tmp_path):
    folder = tmp_path / "chat"
    gateway.env["PYTHONPATH"] = str(install(tmp_path))
    gateway.config["channels"]["folder"] = {"path": str(folder)}
    await gateway.start()

    def say(text):
        (folder / "draft").write_text(text)
        (folder / "draft").replace(folder / "in" / "message.txt")

    async def sees(text):
        def found():
            answers = (file.read_text() for file in folder.glob("out/*.md"))
            return next((answer for answer in answers if text in answer), None)

        return await eventually(found, repr(text))

    model.script("plan", Tool("mcp__gateway__todo_add", {"text": "mend *it*"}), Say("One to-do."))
    say("plan the work")
    await sees("One to-do.")

    await gateway.kill()
    say("/todo")
    await gateway.start()
    assert await sees("mend") == r"- mend \*it\*"

    model.script("make", Tool("Bash", {"command": "touch made"}), Say("It is made."))
    await eventually(lambda: not any((folder / "in").iterdir()), "the message to be taken")
    say("make it")
    say((await sees("- Allow: ")).split("- Allow: `")[1].split("`")[0])
    await sees("It is made.")
    assert (gateway.workspace / "made").exists()
