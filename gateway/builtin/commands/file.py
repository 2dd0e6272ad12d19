"""/file."""

from gateway.api import (
    Command,
    CommandCall,
    Extension,
    Gateway,
    MemoryFile,
    Reply,
    UserError,
    sendable,
)
from gateway.builtin.commands.typed import as_typed, existing_path


class FileCommand(Extension):
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self.commands = [Command("file", "Send a file of the workspace", self.file)]

    async def file(self, call: CommandCall) -> Reply:
        if not call.text:
            raise UserError("Name a file of the workspace, as in `/file src/app.py`.")
        workspace = self._gateway.workspace(call.session)
        limit = self._gateway.limits(call.session.address.channel).upload_bytes
        name = await existing_path(workspace, call.text) or as_typed(call.text)
        path = await sendable(workspace, name)
        try:  # One byte more than the limit is enough for the outbox to refuse the file.
            content = await workspace.read(path, limit=limit + 1)
        except OSError as error:
            raise UserError(f"{name} cannot be read: {error}") from None
        return Reply("", files=(MemoryFile(path.name, content),), session=call.session.id)
