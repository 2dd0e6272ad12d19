"""Taking checkpoints and pruning them. This runs on the workspace's host, so it stands alone.

Each workspace has a store: a git repository of ours, inside the git dir of the user's.

    index, state    what the latest checkpoint holds, so that the next reads only what changed
    generations/N/  objects, but for those that the user's repository has already
    objects/        no objects, only the list of all the folders that have them

A checkpoint is a commit with no parent and no ref. Its tree has the files' exact bytes, and its
message what a tree cannot say: their whole modes, and the names of what was there but left out.
It needs nothing from an earlier generation, so pruning only ever removes whole folders.
"""

import fcntl
import json
import os
import re
import stat
import subprocess
import time
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

MAX_FILES = 100_000
MAX_FILE_BYTES = 10 * 2**20
MAX_UNTRACKED_BYTES = 250 * 2**20
MAX_CHANGED_BYTES = 2 * 2**30
MAX_STORE_BYTES = 2**30
MAX_AGE = 7 * 86400
GENERATION_BYTES = 100 * 2**20
GENERATION_AGE = 86400

_CONFIG = """\
[core]
repositoryFormatVersion = 1
hooksPath = /dev/null
protectNTFS = false
looseCompression = 1
splitIndex = true
[splitIndex]
sharedIndexExpire = now
[extensions]
objectFormat = {}
[user]
name = gateway
email = gateway
"""
#: These outrank the workspace's .gitattributes, so git converts nothing.
_ATTRIBUTES = "* -text -eol -crlf -ident -filter -working-tree-encoding\n"
_SECOND = 10**9


class GitFailed(SystemExit):
    """As with any `SystemExit`, its words are all that the gateway is told."""


def locate(root: str) -> dict[str, str] | None:
    """Where the store of a workspace is; None if the workspace is in no repository."""
    store = _Store.find(root)
    return store.place if store else None


def take(root: str) -> str | None:
    if not (store := _Store.find(root)):
        return None
    home = os.path.realpath(os.path.expanduser("~"))
    if f"{home}/".startswith(os.path.join(os.path.realpath(root), "")):
        raise SystemExit("A home folder gets no checkpoints.")
    with store.locked():
        try:
            return _Checkpoint(store).take()
        except GitFailed:  # A file changed under git's hands, or the store is damaged.
            store.remove("state")
            return _Checkpoint(store).take()


def prune(root: str) -> None:
    if (store := _Store.find(root)) and os.path.isdir(store.path):
        with store.locked():
            store.prune()


class _Git:
    """A git command, which runs alongside others until its output is asked for."""

    def __init__(self, arguments: Iterable[str], cwd: str, env: dict[str, str]) -> None:
        argv = ["git", "-c", "core.fsmonitor=false", *arguments]
        pipe, self._name, self.warnings = subprocess.PIPE, argv[3], ""
        try:
            self._process = subprocess.Popen(
                argv, cwd=cwd, env={**env, "LC_ALL": "C"}, stdin=pipe, stdout=pipe, stderr=pipe
            )
        except OSError as error:
            raise SystemExit(f"git could not run: {error}") from None

    def output(self, stdin: str = "") -> str:
        output, self.warnings = map(os.fsdecode, self._process.communicate(os.fsencode(stdin)))
        if self._process.returncode:
            reason = self.warnings.strip().partition("\n")[0]
            raise GitFailed(f"git {self._name} failed: {reason}")
        return output

    def names(self) -> set[str]:
        return set(self.output().split("\0")[:-1])


class _Store:
    def __init__(self, top: str, prefix: str, git_dir: str, borrowed: str, hashes: str) -> None:
        self.top, self.prefix, self.borrowed, self._hashes = top, prefix, borrowed, hashes
        self.path = f"{git_dir}/gateway-checkpoints/{zlib.crc32(os.fsencode(prefix)):08x}"
        self.place = {"store": self.path, "top": top, "prefix": prefix}

    @classmethod
    def find(cls, root: str) -> "_Store | None":
        if not os.path.isdir(root):
            raise SystemExit("The folder no longer exists.")
        asked = "--show-toplevel --show-prefix --absolute-git-dir --git-path objects"
        git = _Git(["rev-parse", *asked.split(), "--show-object-format"], root, dict(os.environ))
        try:
            top, prefix, git_dir, objects, hashes, *more = git.output()[:-1].split("\n")
        except GitFailed:
            if "not a git repository" in git.warnings or "in a work tree" in git.warnings:
                return None
            raise
        if more:
            raise SystemExit("The folder's path has a line break in it.")
        if prefix:  # A folder that its repository ignores is no part of it.
            with suppress(GitFailed):
                _Git(["check-ignore", "."], root, dict(os.environ)).output()
                return None
        return cls(top, prefix, git_dir, os.path.realpath(os.path.join(root, objects)), hashes)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The kernel drops this lock with its holder, so any lock of git's under it is stale."""
        os.makedirs(self.path, mode=0o700, exist_ok=True)
        with open(f"{self.path}/lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self.remove("index.lock")
            for folder in ("refs", "generations"):
                os.makedirs(f"{self.path}/{folder}", exist_ok=True)
            # The agent can write here too, and must not get a filter run.
            self.remove("commondir")
            self.write("config", _CONFIG.format(self._hashes))
            self.write("info/attributes", _ATTRIBUTES)
            self.write("HEAD", "ref: refs/heads/none\n")
            yield

    def read(self, name: str) -> str:
        with suppress(FileNotFoundError), open(f"{self.path}/{name}", "rb") as file:
            return os.fsdecode(file.read())
        return ""

    def write(self, name: str, text: str) -> None:
        if self.read(name) != text:
            os.makedirs(os.path.dirname(path := f"{self.path}/{name}"), exist_ok=True)
            self.remove("new")
            with open(f"{self.path}/new", "xb") as file:
                file.write(os.fsencode(text))
            os.replace(file.name, path)

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(f"{self.path}/{name}")

    def ask_repository(self, *arguments: str) -> _Git:
        env = {**os.environ, "GIT_LITERAL_PATHSPECS": "1"}
        return _Git([*arguments, "--", self.prefix] if self.prefix else arguments, self.top, env)

    def git(self, generation: str, *arguments: str) -> _Git:
        env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        env |= {
            "GIT_DIR": self.path,
            "GIT_WORK_TREE": self.top,
            "GIT_OBJECT_DIRECTORY": f"{self.path}/generations/{generation}",
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            # With one date for all, the same files make the same checkpoint.
            "GIT_AUTHOR_DATE": "@0 +0000",
            "GIT_COMMITTER_DATE": "@0 +0000",
        }
        return _Git(arguments, self.top, env)

    def begin_generation(self) -> str:
        name = str(time.time_ns())
        folder = f"generations/{name}"
        self.write(f"{folder}/info/alternates", self._way_to_borrowed(folder))
        self.prune()
        return name

    def prune(self) -> None:
        from shutil import rmtree  # Slow to import, and seldom needed.

        kept: list[str] = []
        size = 0
        for name in sorted(os.listdir(f"{self.path}/generations"), reverse=True):
            folder = f"{self.path}/generations/{name}"
            size += sum(
                os.lstat(f"{parent}/{file}").st_blocks * 512
                for parent, _, files in os.walk(folder)
                for file in files
            )
            unused_for = time.time() - os.stat(folder).st_mtime
            is_empty = set(os.listdir(folder)) <= {"info"}  # Its first checkpoint was refused.
            if unused_for > MAX_AGE or (kept and (is_empty or size > MAX_STORE_BYTES)):
                rmtree(folder)
            else:
                kept.append(f"../generations/{name}\n")
        self.write("objects/info/alternates", "".join(kept))

    def _way_to_borrowed(self, folder: str) -> str:
        """A relative path, which holds when the repository is moved."""
        return os.path.relpath(self.borrowed, os.path.realpath(f"{self.path}/{folder}")) + "\n"


class _State:
    """What goes with the index. It is no dataclass, because that import is slow."""

    def __init__(self) -> None:
        self.generation = ""
        self.packed_at: int | None = None  #: The repository's packs, as the generation began.
        self.written = 0  #: Bytes that were read since the generation's first checkpoint.
        self.tree = ""
        self.usual_mode: int | None = None
        self.modes: dict[str, int] = {}  #: Of the files that have another.
        self.folder_modes: dict[str, int] = {}  #: Of the folders that not everybody may read.
        self.recent: dict[str, int | None] = {}  #: Files that had just changed, with their ctime.


class _Checkpoint:
    """One checkpoint in the making. Every name is relative to the top of the repository."""

    def __init__(self, store: _Store) -> None:
        self._store = store
        self._began = time.time_ns()
        self._state = _State()
        try:
            vars(self._state).update(json.loads(store.read("state")))
        except ValueError:
            store.remove("index")
        self._left_out: set[str] = set()
        self._is_folder = {"": True}

    def take(self) -> str:
        """The order of the steps keeps two cores busy: each git runs until its output is read."""
        store, state = self._store, self._state
        listing = store.ask_repository("ls-files", "-zco", "--exclude-standard")
        lost = self._choose_generation()
        differing = self._git("diff-files", "-z", "--name-only")
        held = self._git("ls-files", "-z").names()
        ignored = store.ask_repository("ls-files", "-zoi", "--exclude-standard", "--directory")
        if len(wanted := listing.names()) > MAX_FILES:
            raise SystemExit(f"The folder has more than {MAX_FILES:,} files.")
        self._left_out.update(re.findall("could not open directory '(.*)'", listing.warnings))
        new = wanted - held
        unwanted = held - wanted if len(held) + len(new) > len(wanted) else set()

        noticed = differing.names()
        unnoticed = (lost | self._changed_in_the_same_second()) - noticed
        due = new | (wanted & (noticed | unnoticed))
        sizes = {name: size for name in due if (size := self._size(name)) is not None}
        self._check_sizes(sizes)
        dropped = unwanted | (held & due).difference(sizes)
        if sizes or dropped or not state.tree:
            self._update_index(sizes, dropped, unnoticed)

        self._left_out |= _innermost(ignored.names())
        notes = {key: getattr(state, key) for key in ("usual_mode", "modes", "folder_modes")}
        message = json.dumps({**notes, "left_out": sorted(self._left_out)}, sort_keys=True)
        checkpoint = self._git("commit-tree", state.tree).output(message).strip()
        store.write("state", json.dumps(vars(state)))
        os.utime(f"{store.path}/generations/{state.generation}")
        return checkpoint

    def _git(self, *arguments: str) -> _Git:
        return self._store.git(self._state.generation, *arguments)

    def _choose_generation(self) -> set[str]:
        """Begin a generation if one is due, and return the files whose objects it lacks.

        One is due after the user's `git gc`, which may have removed objects that we counted on.
        """
        store, state = self._store, self._state
        packed_at = 0
        with suppress(FileNotFoundError):
            packed_at = os.stat(f"{store.borrowed}/pack").st_mtime_ns
        if (
            state.packed_at == packed_at
            and state.written < GENERATION_BYTES
            and self._began - int(state.generation) < GENERATION_AGE * _SECOND
            and os.path.isdir(f"{store.path}/generations/{state.generation}")
        ):
            return set()
        state.generation, state.packed_at, state.tree = store.begin_generation(), packed_at, ""
        entries = [line.split("\t", 1) for line in self._git("ls-files", "-zs").names()]
        objects = "".join(f"{fields.split()[1]}\n" for fields, _ in entries)
        found = self._git("cat-file", "--batch-check=found", "--buffer").output(objects)
        answers = zip(entries, found.splitlines(), strict=True)
        return {name for (_, name), answer in answers if answer != "found"}

    def _changed_in_the_same_second(self) -> set[str]:
        """Git compares whole seconds, so it can miss a chmod or a `cp -p` just after an edit."""
        changed = set()
        recent, self._state.recent = self._state.recent, {}
        for name, changed_at in recent.items():
            with suppress(OSError):
                if (status := self._stat(name)).st_ctime_ns != changed_at:
                    changed.add(name)
                self._note_if_recent(name, status)
        return changed

    def _note_if_recent(self, name: str, status: os.stat_result) -> None:
        age = self._began - status.st_ctime_ns
        if age < 2 * _SECOND:
            # Within one tick of the file system's clock, a further change leaves no trace.
            exact = age > _SECOND // 50 and status.st_ctime_ns % _SECOND
            self._state.recent[name] = status.st_ctime_ns if exact else None

    def _stat(self, name: str) -> os.stat_result:
        return os.lstat(f"{self._store.top}/{name}")

    def _size(self, name: str) -> int | None:
        """None for what cannot be held. If something is there all the same, that is noted."""
        path = f"{self._store.top}/{name}"
        try:
            if not self._is_real_folder(name.rstrip("/").rpartition("/")[0]):
                return None
            status = self._stat(name)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError:
            self._left_out.add(name)
            return None
        if stat.S_ISDIR(status.st_mode):
            if os.path.lexists(f"{path}/.git"):
                self._left_out.add(os.path.join(name, ""))
            return None
        is_plain = stat.S_ISREG(status.st_mode) and status.st_size <= MAX_FILE_BYTES
        if stat.S_ISLNK(status.st_mode) or (is_plain and os.access(path, os.R_OK)):
            return status.st_size
        self._left_out.add(name)
        return None

    def _is_real_folder(self, name: str) -> bool:
        """Whether it is a folder, with no link on the way to it. Its mode is noted too."""
        if name not in self._is_folder:
            mode = self._stat(name).st_mode if self._is_real_folder(name.rpartition("/")[0]) else 0
            self._is_folder[name] = stat.S_ISDIR(mode)
            self._state.folder_modes.pop(name, None)
            if stat.S_ISDIR(mode) and not mode & stat.S_IROTH:
                self._state.folder_modes[name] = stat.S_IMODE(mode)
        return self._is_folder[name]

    def _check_sizes(self, sizes: dict[str, int]) -> None:
        if (total := sum(sizes.values())) > MAX_CHANGED_BYTES:
            raise SystemExit(f"The folder has more than {MAX_CHANGED_BYTES >> 30} GiB of files.")
        if total > MAX_UNTRACKED_BYTES:
            tracked = self._store.ask_repository("ls-files", "-z").names()
            if sum(sizes[name] for name in sizes.keys() - tracked) > MAX_UNTRACKED_BYTES:
                raise SystemExit(
                    f"The folder has more than {MAX_UNTRACKED_BYTES >> 20} MiB of files "
                    "that git neither tracks nor ignores."
                )

    def _update_index(self, sizes: dict[str, int], dropped: set[str], unnoticed: set[str]) -> None:
        store, state = self._store, self._state
        store.remove("state")  # If this is cut short, the next checkpoint starts from nothing.
        # Git reads a file again only if it sees a change, or has no entry for it.
        if removed := dropped | unnoticed:
            self._git("update-index", "-z", "--force-remove", "--stdin").output(_join(removed))
        if sizes:
            adding = self._git("update-index", "-z", "--add", "--remove", "--replace", "--stdin")
            adding.output(_join(sorted(sizes)))
        writing = self._git("write-tree")
        self._note_modes(sizes, dropped)
        state.written = state.written + sum(sizes.values()) if state.tree else 0
        state.tree = writing.output().strip()

    def _note_modes(self, read: Iterable[str], dropped: set[str]) -> None:
        state, modes = self._state, {}
        for name in read:
            with suppress(OSError):
                self._note_if_recent(name, status := self._stat(name))
                if stat.S_ISREG(status.st_mode):
                    modes[name] = stat.S_IMODE(status.st_mode)
        if state.usual_mode is None:
            state.usual_mode = Counter([0o644, *modes.values()]).most_common(1)[0][0]
        for name in dropped.union(read):
            state.modes.pop(name, None)
        state.modes |= {n: mode for n, mode in modes.items() if mode != state.usual_mode}


def _innermost(ignored: set[str]) -> set[str]:
    """Git also lists a folder that is not ignored itself, if all that it holds so far is."""
    return ignored - {name.rstrip("/").rpartition("/")[0] + "/" for name in ignored}


def _join(names: Iterable[str]) -> str:
    return "\0".join([*names, ""])
