"""The example plugin's channel under the suite, with nothing but what its author could import."""

import asyncio
import contextlib
import itertools
import os
import re
import tempfile
from pathlib import Path
from typing import ClassVar

from gateway.testing import Chat, ChatMessage
from gateway.testing.channel_conformance import ChannelConformance, StandIn

EXAMPLE = Path(__file__).parents[2] / "examples" / "gateway-folder"


class Folder(StandIn):
    def __init__(self, root):
        super().__init__()
        self.root, self.numbers = root, itertools.count()
        (root / "in").mkdir()

    def install(self, gateway):
        (info := self.root / "gateway_folder-1.dist-info").mkdir()  # In place of `pip install`.
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: gateway-folder\nVersion: 1\n")
        (info / "entry_points.txt").write_text("[gateway]\nfolder = gateway_folder\n")
        gateway.env["PYTHONPATH"] = os.pathsep.join([str(self.root), str(EXAMPLE)])
        gateway.config["channels"] = {"folder": {"path": str(self.root)}}

    def dm(self, person=0, *, allowed=True):
        return Chat(self, "folder", "owner")

    def send(self, chat, user, message):
        return self.write(message.text)

    def press(self, chat, user, message, label):
        self.views[chat].acknowledge(press := self.write(message.buttons[label]), "")
        return press

    def write(self, text):
        name = f"{next(self.numbers):04}.txt"
        (self.root / name).write_text(text)
        self.redeliver(None, name)
        return name

    def redeliver(self, chat, message_id):
        with contextlib.suppress(FileExistsError):  # It has yet to be taken.
            (self.root / "in" / message_id).hardlink_to(self.root / message_id)

    async def watch(self):
        while not await asyncio.sleep(0.05):
            files = self.root.glob("out/[!.]*")
            for file in sorted(files, key=lambda file: file.stat().st_mtime_ns):
                if file.name not in self.views["folder"].messages:
                    self.views["folder"].add(shown(file))


def shown(file):
    if file.suffix != ".md":
        return ChatMessage("", {}, False, (file.name, file.read_bytes()), id=file.name)
    buttons = dict(re.findall(r"^- (.*): `(/.*)`$", text := file.read_text(), re.MULTILINE))
    return ChatMessage(text, buttons, False, id=file.name)


class TestFolder(ChannelConformance):
    cannot: ClassVar = {
        "edits": "An answer is a file, and stays as it is.",
        "files in": "Every file in the folder is a message.",
        "pings": "A folder notifies nobody.",
        "rate limits": "A folder has none.",
        "strangers": "Whoever can write to the folder is its owner.",
        "unknown outcomes": "Writing a file works or fails.",
    }

    @contextlib.asynccontextmanager
    async def stand_in(self):
        with tempfile.TemporaryDirectory() as root:
            folder = Folder(Path(root))
            watching = asyncio.create_task(folder.watch())
            try:
                yield folder
            finally:
                watching.cancel()
