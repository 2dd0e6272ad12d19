"""Files that a command makes in memory."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from gateway.api import MemoryFile, UserError, Workspace
from gateway.base.redaction import Redactor
from gateway.outbox.files import OutboxFiles

SECRET = "a-configured-secret"


async def copy(state_dir, *files):
    redact = Redactor()
    redact.add([SECRET])
    config = SimpleNamespace(current=SimpleNamespace(state_dir=state_dir, protected=()))
    return await OutboxFiles(config, redact).copy(Workspace(state_dir, {}), files, 100)


async def test_they_go_beside_paths_with_their_text_redacted(tmp_path):
    (tmp_path / "disk.txt").write_text("on disk")
    text, raw = MemoryFile("é.txt", f"é {SECRET}"), MemoryFile("raw.bin", b"\xff")
    copies = map(Path, await copy(tmp_path, text, Path("disk.txt"), raw))
    assert [(file.name, file.read_bytes()) for file in copies] == [
        ("é.txt", "é (redacted)".encode()),
        ("disk.txt", b"on disk"),
        ("raw.bin", b"\xff"),
    ]


@pytest.mark.parametrize(
    ("file", "reason"),
    [
        (MemoryFile("../up.txt", "text"), "not the name of a file"),
        (MemoryFile("a.txt", ""), "is empty"),
        (MemoryFile("a.txt", "é" * 51), "larger than this chat's limit"),
        (MemoryFile("a.bin", SECRET.encode()), "holds a configured secret"),
    ],
)
async def test_one_that_a_chat_may_not_have_is_refused(tmp_path, file, reason):
    with pytest.raises(UserError, match=reason):
        await copy(tmp_path, file)
    assert not list(tmp_path.iterdir())
