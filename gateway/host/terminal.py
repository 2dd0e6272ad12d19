"""Children in pseudo-terminals, and the operations through which a person joins one."""

import fcntl
import os
import re
import struct
import sys
import termios
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

from gateway.host.children import Command, Root, Spawner
from gateway.host.errors import HostError, SpawnFailed
from gateway.host.handover import Descriptor, SavedTerminal
from gateway.host.keys import key_bytes
from gateway.host.notifier import Notifier
from gateway.host.peer import Peer
from gateway.host.pipes import PipeWriter, TailBuffer, ThrottledReader, reopen
from gateway.host.requests import Operation, Request
from gateway.host.wire import Frame

COLUMNS, ROWS = 120, 40
_MAX_COLUMNS, _MAX_ROWS = 500, 200
_REPLAY_BYTES = 128 << 10
_MAX_ANSWER_BACKLOG = 4096
#: While a terminal is in canonical mode, the kernel silently drops what a line has beyond this.
MAX_LINE = 4095 if sys.platform == "linux" else 1023
#: Enter, Ctrl-C, Ctrl-D and Ctrl-U each end or discard the line.
_LINE_ENDS = bytes.maketrans(b"\r\x03\x04\x15", b"\n" * 4)
_PASTE = re.compile(rb"\x1b\[200~[^\x1b]*\x1b\[201~")

# The host keeps no picture of the screen, so it always reports the cursor at the top left.
_ANSWERS = {
    b"[6n": b"\x1b[1;1R",
    b"[?6n": b"\x1b[?1;1R",
    b"[5n": b"\x1b[0n",
    b"[c": b"\x1b[?1;2c",
    b"[0c": b"\x1b[?1;2c",
    b"[>c": b"\x1b[>0;0;0c",
    b"[>0c": b"\x1b[>0;0;0c",
}
# Queries are cut from the replay, answered or not: an attached terminal would answer them late.
_QUERY = re.compile(
    rb"\x1b(\[(?:\??[56]n|>?0?c|>0?q|\?u|\?\d{1,5}\$p|1[468]t)|\][\d;]{1,8};\?(?:\x07|\x1b\\))"
)
_UNFINISHED = re.compile(rb"\x1b(?:\[[?>]?\d{0,5})?\Z")


class Terminal:
    """A child's controlling terminal. `sink` gets all that the child prints."""

    def __init__(self, master: int, root: Root, sink: Callable[[bytes], None]) -> None:
        self.root = root
        self.input = PipeWriter(reopen(os.dup(master), "wb"))
        self.output = ThrottledReader(reopen(master, "rb"), self._on_output)
        self.columns, self.rows = COLUMNS, ROWS
        self.viewers: set[Peer] = set()
        self.closed = False
        self._master = os.dup(master)
        self._sink = sink
        self._application_mode = False
        self._line_length = 0
        self._unfinished = b""
        self._recent = TailBuffer(_REPLAY_BYTES)
        self._changed = Notifier()

    def key(self, name: str) -> bytes:
        return key_bytes(name, application_mode=self._application_mode)

    def check_lines(self, data: bytes) -> None:
        """Refuse input of which the program would get only a part."""
        if (longest := max(self._line_lengths(data))) > MAX_LINE:
            message = (
                f"Nothing was typed: a line of it has {longest:,} bytes, and the terminal passes "
                f"on at most {MAX_LINE:,}. Send shorter lines, or put the text in a file. "
                "A shell at its prompt or an editor takes a longer line that is sent by itself."
            )
            raise HostError(message, "line_too_long")

    def note_typed(self, data: bytes) -> None:
        self._line_length = self._line_lengths(data)[-1]

    def resize(self, columns: int, rows: int) -> None:
        if not self.closed:
            self.columns, self.rows = columns, rows
            with suppress(OSError):
                _set_size(self._master, columns, rows)

    def join(self, viewer: Peer) -> None:
        if viewer not in self.viewers:
            self.viewers.add(viewer)
            viewer.on_disconnect.append(partial(self.leave, viewer))

    def leave(self, viewer: Peer) -> None:
        self.viewers.discard(viewer)
        if not self.viewers:
            self.resize(COLUMNS, ROWS)

    async def read(self, offset: int, seconds: float) -> tuple[bytes, int]:
        """Return what is still known of the output from `offset`, less queries, and its end."""
        await self._changed.wait_for(lambda: self._recent.end > offset or self.closed, seconds)
        return self._recent.since(offset), self._recent.end

    def close(self) -> None:
        self.output.finish()
        self.input.close()
        os.close(self._master)
        self.closed = True
        self._changed.notify_all()

    def hand_over(self) -> SavedTerminal:
        return SavedTerminal(
            master=Descriptor(self._master),
            backlog=self.input.hand_over().backlog,
            columns=self.columns,
            rows=self.rows,
            viewers=[viewer.descriptor for viewer in self.viewers if not viewer.closed],
            application_mode=self._application_mode,
            line_length=self._line_length,
            unfinished=self._unfinished,
            recent=self._recent.hand_over(),
        )

    def take_over(self, saved: SavedTerminal, peers: Mapping[int, Peer]) -> None:
        self.input.write(saved.backlog)
        self.columns, self.rows = saved.columns, saved.rows
        for viewer in saved.viewers:
            self.join(peers[viewer])
        self._application_mode, self._line_length = saved.application_mode, saved.line_length
        self._unfinished = saved.unfinished
        self._recent.take_over(saved.recent)

    def _line_lengths(self, data: bytes) -> list[int]:
        """How long each line that the kernel may collect would be, the unfinished one included."""
        if self.closed:
            return [0]
        if _is_canonical(self._master):
            first, *rest = _lengths(data)
            return [self._line_length + first, *rest]
        # The program reads keys now, but at an Enter a shell makes the terminal canonical again.
        return [0, *_lengths(_PASTE.sub(b"", data))[1:]]

    def _on_output(self, data: bytes) -> None:
        self._sink(data)
        data, self._unfinished = self._unfinished + data, b""
        if unfinished := _UNFINISHED.search(data[-8:]):
            data, self._unfinished = data[: -len(unfinished[0])], unfinished[0]
        answers = b"".join(_ANSWERS.get(query, b"") for query in _QUERY.findall(data))
        if answers and self.input.backlog < _MAX_ANSWER_BACKLOG:
            self.input.write(answers)
        if (on := data.rfind(b"\x1b[?1h")) != (off := data.rfind(b"\x1b[?1l")):
            self._application_mode = on > off
        self._recent.append(_QUERY.sub(b"", data))
        self._changed.notify_all()


class Terminals:
    """Every open terminal, of an agent or of a service, known by the pid of its root."""

    def __init__(self, spawner: Spawner) -> None:
        self._spawner = spawner
        self._terminals: dict[int, Terminal] = {}
        self.operations = {
            "terminal.read": Operation(self._read, outlives_client=False),
            "terminal.write": Operation(self._write),
            "terminal.resize": Operation(self._resize),
        }

    def start(self, command: Command, marker: str, sink: Callable[[bytes], None]) -> Terminal:
        try:
            master, slave = os.openpty()
        except OSError as error:
            raise SpawnFailed(f"cannot open a terminal: {error}") from error
        try:
            _set_size(master, COLUMNS, ROWS)
            env = {k: v for k, v in command.env.items() if k not in ("COLUMNS", "LINES")}
            command = replace(command, env=env | {"TERM": "xterm-256color"})
            root = self._spawner.start_on(command, marker, slave, slave, terminal=True)
        except BaseException:
            os.close(master)
            raise
        finally:
            os.close(slave)
        self._terminals = {pid: old for pid, old in self._terminals.items() if not old.closed}
        self._terminals[root.pid] = terminal = Terminal(master, root, sink)
        return terminal

    def take_over(
        self,
        saved: SavedTerminal,
        root: Root,
        sink: Callable[[bytes], None],
        peers: Mapping[int, Peer],
    ) -> Terminal:
        self._terminals[root.pid] = terminal = Terminal(saved.master, root, sink)
        terminal.take_over(saved, peers)
        return terminal

    async def _read(self, request: Request) -> Frame:
        terminal = self._require(request)
        wait = request.time_left(request.seconds("wait", 0))
        data, end = await terminal.read(request.count("offset"), wait)
        return Frame({"end": end, "closed": terminal.closed}, data)

    async def _write(self, request: Request) -> Frame:
        """A person types here, a few bytes at a time, and gets what any terminal would do."""
        terminal = self._require(request)
        terminal.input.offer(request.body)
        terminal.note_typed(request.body)
        return Frame({})

    async def _resize(self, request: Request) -> Frame:
        terminal, peer = self._require(request), request.peer
        columns, rows = request.count("columns") or COLUMNS, request.count("rows") or ROWS
        if not peer.closed:
            terminal.join(peer)
            terminal.resize(min(columns, _MAX_COLUMNS), min(rows, _MAX_ROWS))
        return Frame({})

    def _require(self, request: Request) -> Terminal:
        pid = request.count("pid")
        if pid not in self._terminals:
            raise HostError(f"process {pid} has no terminal", "no_terminal")
        return self._terminals[pid]


def _set_size(descriptor: int, columns: int, rows: int) -> None:
    fcntl.ioctl(descriptor, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))


def _lengths(data: bytes) -> list[int]:
    return [len(line) for line in data.translate(_LINE_ENDS).split(b"\n")]


def _is_canonical(descriptor: int) -> bool:
    with suppress(termios.error):  # The terminal may have no process left.
        return bool(termios.tcgetattr(descriptor)[3] & termios.ICANON)
    return False
