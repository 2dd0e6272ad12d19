"""A chat in a folder, a tool with which the agent notes a to-do, and /todo, which lists them."""

import asyncio
import hashlib
from pathlib import Path

from pydantic import Field

from gateway import api


class FolderSettings(api.ChannelSettings):
    path: api.UserPath
    allow_users: tuple[api.Id, ...] = ("owner",)  # Whoever can write to the folder.


class FolderChannel(api.Channel):
    """Each `*.txt` that is moved into `in/` is a message. The answers appear in `out/`."""

    limits = api.Limits(long_text=None)

    def __init__(self, settings: FolderSettings) -> None:
        self._in, self._out = settings.path / "in", settings.path / "out"

    async def run(self, inlet: api.Inlet) -> None:
        while True:
            for file, message in await asyncio.to_thread(self._waiting):
                await inlet.receive(message)
                await asyncio.to_thread(file.unlink)  # Only now that the gateway has stored it.
            inlet.heard()
            await asyncio.sleep(0.5)

    async def send(self, chat: str, message: api.Outgoing) -> str:
        name = hashlib.sha256(message.key.encode()).hexdigest()[:16]  # A retry overwrites it.
        try:
            await asyncio.to_thread(self._write, name, message)
        except OSError as error:
            raise api.ChannelError(str(error)) from error
        return name

    def _waiting(self) -> list[tuple[Path, api.Incoming]]:
        self._in.mkdir(parents=True, exist_ok=True)
        return [(file, _read(file)) for file in sorted(self._in.glob("*.txt"))]

    def _write(self, name: str, message: api.Outgoing) -> None:
        buttons = [f"\n- {b.label}: `{b.data}`" for row in message.buttons for b in row]
        text = "".join([message.part.text, *buttons])
        self._out.mkdir(parents=True, exist_ok=True)
        draft = self._out / f".{name}"
        draft.write_bytes(message.file.read_bytes() if message.file else text.encode())
        draft.replace(self._out / f"{name}{message.file.suffix if message.file else '.md'}")


def _read(file: Path) -> api.Incoming:
    written = file.stat()
    return api.Incoming(
        id=f"{file.stem}@{written.st_mtime_ns}",
        chat="folder",
        sender=api.Sender("owner", "Owner"),
        text=file.read_text(encoding="utf-8", errors="replace").strip(),
        sent_at=written.st_mtime,
    )


class Todo(api.Params):
    text: str = Field(min_length=1, max_length=500, description="What is left to do.")


class Todos(api.Extension):
    def __init__(self, gateway: api.Gateway) -> None:
        self._gateway = gateway
        self.tools = [api.Tool("todo_add", "Note a to-do.", Todo, self.add, repeatable=True)]
        self.commands = [api.Command("todo", "List this session's to-dos", self.show)]

    async def add(self, call: api.ToolCall, todo: Todo) -> str:
        insert = "INSERT OR IGNORE INTO folder_todos VALUES (?, ?, ?)"  # Hence `repeatable`.
        row = (call.session.id, call.id, todo.text)
        await self._gateway.transaction(lambda db: db.execute(insert, row).rowcount)
        return "Noted."

    async def show(self, call: api.CommandCall) -> api.Reply:
        select = "SELECT text FROM folder_todos WHERE session = ? ORDER BY rowid"
        session = (call.session.id,)
        rows = await self._gateway.transaction(lambda db: db.execute(select, session).fetchall())
        return api.Reply("\n".join(f"- {api.escape(text)}" for (text,) in rows) or "Nothing to do.")


@api.hookimpl
def register_channels() -> list[api.ChannelType]:
    return [api.ChannelType(name="folder", settings=FolderSettings, create=FolderChannel)]


@api.hookimpl
def register_migrations() -> list[str]:
    return [
        "CREATE TABLE folder_todos (session TEXT, call TEXT, text TEXT, UNIQUE(session, call));"
    ]


@api.hookimpl
def register_extension(gateway: api.Gateway) -> api.Extension:
    return Todos(gateway)
