"""How clients reach the host: a socket, and a token."""

import hmac
import os
import secrets
import socket
from contextlib import suppress
from pathlib import Path

from gateway.host import paths
from gateway.host.handover import Descriptor, SavedEndpoint

_TOKEN_BYTES = 32


class InheritedEndpoint:
    """The socket that a sandboxed host finds on its stdin.

    Its path is outside the sandbox, where only the gateway's user can reach it. A token would be
    a file inside, which no client could trust.
    """

    def __init__(self, descriptor: int = 0) -> None:
        self.socket = socket.socket(fileno=os.dup(descriptor))

    def accepts(self, token: object) -> bool:
        return True

    def restore(self) -> bool:
        return False

    def remove(self) -> None:
        """The socket's file is out of this host's reach."""

    def hand_over(self) -> None:
        """The new code finds the socket on stdin too."""


class OwnEndpoint:
    """Made by the holder of the lock, so any socket already there is a dead host's."""

    def __init__(self, state_dir: Path, saved: SavedEndpoint | None = None) -> None:
        self._state_dir = state_dir
        self._path = paths.socket_path(state_dir, "host")
        if saved:
            self.socket = socket.socket(fileno=saved.socket)
            self._token, self._bound = saved.token, saved.file
            return
        self._token = self._stored_token()
        if not (self._token.isascii() and len(self._token) == 2 * _TOKEN_BYTES):
            self._token = secrets.token_hex(_TOKEN_BYTES)
        self._store_token()
        self._path.unlink(missing_ok=True)
        self._bind()

    def accepts(self, token: object) -> bool:
        return (
            isinstance(token, str) and token.isascii() and hmac.compare_digest(token, self._token)
        )

    def restore(self) -> bool:
        """Put back whichever file has been deleted. Return whether `socket` is a new one."""
        self._store_token()
        if self._path.exists():
            return False
        paths.private_dir(self._path.parent)
        self._bind()
        return True

    def remove(self) -> None:
        """Delete the socket file, unless it is now another host's."""
        with suppress(FileNotFoundError):
            if self._file() == self._bound:
                self._path.unlink()

    def hand_over(self) -> SavedEndpoint:
        return SavedEndpoint(Descriptor(self.socket.fileno()), self._token, self._bound)

    def _file(self) -> list[int]:
        status = self._path.stat()
        return [status.st_dev, status.st_ino]

    def _bind(self) -> None:
        listener = socket.socket(socket.AF_UNIX)
        try:
            listener.bind(os.fspath(self._path))
            self._path.chmod(0o600)
            listener.listen()
        except OSError as error:
            listener.close()
            raise OSError(f"cannot listen at {self._path}: {error}") from error
        self.socket = listener
        self._bound = self._file()

    def _stored_token(self) -> str:
        with suppress(FileNotFoundError, UnicodeError):
            return (paths.host_dir(self._state_dir) / "token").read_text("utf-8")
        return ""

    def _store_token(self) -> None:
        if self._stored_token() != self._token:
            paths.write_private(paths.host_dir(self._state_dir) / "token", self._token)


Endpoint = OwnEndpoint | InheritedEndpoint
