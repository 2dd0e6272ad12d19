"""An installation's files as readable text that holds on any machine, and back."""

import contextlib
import hashlib
import io
import json
import os
import re
import sqlite3
import tarfile
import time

_DUMP = ".sql"
_TIMESTAMP = re.compile(r"(?<![\w.])\d{10}(?=\.\d)")


def placeholders(gateway):
    """What stands for the scratch root, and for the file names that are made from it."""

    def digest(path):
        return hashlib.sha256(os.fsencode(path)).hexdigest()

    return {
        "/SCRATCH": str(gateway.root),
        "-SCRATCH": re.sub(r"[\W_]", "-", str(gateway.root)),
        "CONFIG_DIGEST": digest(gateway.config_path)[:16],
        "WORKSPACE_DIGEST": digest(gateway.workspace)[:12],
    }


def frozen(gateway, text):
    for placeholder, actual in placeholders(gateway).items():
        text = text.replace(actual, placeholder)
    return text


def freeze_file(gateway, file, folder):
    name = frozen(gateway, str(file.relative_to(gateway.root)))
    is_database = file.suffix == ".db"
    target = folder / (name + _DUMP if is_database else name)
    target.parent.mkdir(parents=True, exist_ok=True)
    text = sql_dump(file) if is_database else file.read_bytes().decode()
    target.write_bytes(frozen(gateway, text).encode())


def sql_dump(file):
    """Unlike `iterdump`, this keeps text and times legible, and leaves out the search index."""

    def literal(value):
        if isinstance(value, bytes):
            return f"CAST({literal(value.decode())} AS BLOB)"
        if isinstance(value, str):
            return "'" + value.replace("'", "''") + "'"
        return "NULL" if value is None else repr(value)

    with contextlib.closing(sqlite3.connect(file)) as db:
        shadows = {row[1] for row in db.execute("PRAGMA table_list") if row[2] == "shadow"}
        query = "SELECT type, name, sql FROM sqlite_master WHERE name NOT LIKE 'sqlite%'"
        objects = [row for row in db.execute(query) if row[1] not in shadows]
        lines = [f"PRAGMA user_version = {db.execute('PRAGMA user_version').fetchone()[0]};"]
        lines += [f"{sql};" for _, _, sql in objects]
        for kind, name, sql in objects:
            if kind == "table" and "content =" not in sql:  # Triggers fill that kind.
                rowid = "rowid, " if "VIRTUAL" in sql else ""
                rows = db.execute(f"SELECT {rowid}* FROM {name}")
                columns = f" ({', '.join(c[0] for c in rows.description)})" if rowid else ""
                for row in rows:
                    values = ", ".join(map(literal, row))
                    lines.append(f"INSERT INTO {name}{columns} VALUES ({values});")
    return "\n".join(lines) + "\n"


def query(state_dir, sql):
    with contextlib.closing(sqlite3.connect(state_dir / "gateway.db")) as db, db:
        return db.execute(sql).fetchall()


def live_states(state_dir):
    """The stored state of each chat that has a process."""
    rows = query(state_dir, "SELECT chat, state FROM chats JOIN session_states USING (session)")
    states = {chat: json.loads(state) for chat, state in rows}
    return {chat: state for chat, state in states.items() if "process" in state}


class Thaw:
    """A frozen run, moved to this installation's root and to the present moment."""

    def __init__(self, release, gateway):
        self._folder, self._gateway = release / "run", gateway
        stopped_at = json.loads((self._folder / "notes.json").read_text())["stopped_at"]
        self._shift = int(time.time() - stopped_at)
        self.notes, self.agents = self.json("notes.json"), self.json("agents.json")

    def text(self, frozen_text):
        for placeholder, actual in placeholders(self._gateway).items():
            frozen_text = frozen_text.replace(placeholder, actual)
        return _TIMESTAMP.sub(lambda found: str(int(found[0]) + self._shift), frozen_text)

    def json(self, name):
        return json.loads(self.text((self._folder / name).read_text()))

    def write_files(self, root):
        source = self._folder / "files"
        for file in filter(os.path.isfile, source.rglob("*")):
            target = root / self.text(str(file.relative_to(source)))
            target.parent.mkdir(parents=True, exist_ok=True)
            text = self.text(file.read_bytes().decode())
            if target.suffix == _DUMP:
                with contextlib.closing(sqlite3.connect(target.with_suffix(""))) as db:
                    db.executescript(f"BEGIN; {text} COMMIT;")
            else:
                target.write_bytes(text.encode())
        for name, nanoseconds in self.notes["modified"].items():
            os.utime(root / name, ns=(nanoseconds, nanoseconds))

    def write_backup(self, file, scratch):
        """The release's archive again. Its members are the frozen files, so they are kept once."""
        self.write_files(scratch)
        with tarfile.open(file, "w:gz") as tar:
            for member in self.json("backup.json"):
                name, text = member["name"], member.get("text")
                data = (scratch / name).read_bytes() if text is None else text.encode()
                header = tarfile.TarInfo(name)
                header.size, header.mode, header.mtime = len(data), member["mode"], member["mtime"]
                tar.addfile(header, io.BytesIO(data))
