"""/diff, on real repositories. Only the story at the end needs a running gateway."""

import os
import re
import subprocess
from html.parser import HTMLParser
from types import SimpleNamespace

import pytest

from gateway.api import Address, Checkpoints, Limits, NotFound, TurnRecord, UserError, Workspace
from gateway.builtin.commands.diff import DiffCommand, lines, page, versions
from gateway.builtin.commands.diff.files import FileDiff
from gateway.testing import Say, Tool

SESSION, HERE = "0123456789", Address("test", "1")
SECRET = "a-configured-secret"
KEY = "-----BEGIN EC PRIVATE KEY-----\n" + "line\n" * 10


class Repository:
    """A real repository, and as much of a gateway as the command needs."""

    overlapping = ()

    def __init__(self, root):
        self.root = self.folder = root / "work"
        self.root.mkdir()
        self.temporary = root / "tmp"
        self.temporary.mkdir()
        self.env = {"PATH": os.environ["PATH"], "HOME": str(root), "TMPDIR": str(self.temporary)}
        self.session_manager, self.id, self.records = self, SESSION, []
        self.git("init", "-qb", "main")

    def git(self, *arguments):
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", *arguments]
        return subprocess.check_output(command, cwd=self.root, env=self.env, text=True)

    def write(self, files):
        for name, content in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                (self.root / name).unlink()
            else:
                (self.root / name).write_bytes(content.encode(errors="surrogateescape"))

    def commit(self, files):
        self.write(files)
        self.git("add", "-A")
        self.git("commit", "-qm", "Work")

    async def send(self, text):
        name, _, rest = text[1:].partition(" ")
        command = next(c for c in DiffCommand(self).commands if c.name == name)
        reply = await command.run(SimpleNamespace(text=rest, session=self.view))
        for row in getattr(reply, "buttons", ()):
            assert len(row) <= 5 and len(reply.buttons) <= 5 and all(b.fits for b in row)
        return reply

    async def text(self, text):
        return getattr(reply := await self.send(text), "text", reply)

    @property
    def view(self):
        return SimpleNamespace(id=SESSION, agent="main", workspace=self.folder, address=HERE)

    def workspace(self, session, folder=None):
        return Workspace(folder or self.folder, self.env)

    def redact(self, text):
        return text.replace(SECRET, "(redacted)")

    def limits(self, channel):
        return Limits()

    async def get(self, session_id):
        if session_id != SESSION:
            raise NotFound(session_id)
        return self

    async def turns(self, limit):
        return self.records[::-1][:limit]

    async def turn(self, turn_id):
        return self.records[turn_id - 1]

    async def turns_during(self, turn):
        return self.overlapping


@pytest.fixture
def repo(tmp_path):
    return Repository(tmp_path)


def buttons(reply):
    return {button.label: button.data for row in reply.buttons for button in row}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(attributes)

    def handle_data(self, data):
        self.text += data


async def test_every_kind_of_change_and_nothing_written_to_the_repository(repo):
    poem = "".join(f"verse {n}\n" for n in range(20))
    names = ["gone.txt", "run.sh", "link", "same.txt", "dir"]
    repo.commit(dict.fromkeys(names[1:], "x\n") | {"gone.txt": "bye\n", "old.txt": poem})
    repo.write({"gone.txt": None, "old.txt": None, "link": None, "dir": None, "same.txt": "x\n"})
    repo.write({"moved.txt": poem + "last verse\n", "logo.png": "\0", "empty": ""})
    repo.write({"dir/a": "inside\n", ".gitignore": "*.log\n", "a.log": "ignored-line\n"})
    (repo.root / "run.sh").chmod(0o755)
    (repo.root / "link").symlink_to("same.txt")
    repo.git("init", "-q", "nested")
    for setting in ("diff.noprefix=1", "color.ui=always", "core.quotePath=0", "diff.renames=0"):
        repo.git("config", *setting.split("="))

    def git_dir():
        return {f: f.read_bytes() for f in (repo.root / ".git").rglob("*") if f.is_file()}

    before = git_dir()
    text = await repo.text("/diff")
    for expected in (
        "`gone.txt` −1 · deleted\n```diff\n@@ -1 +0,0 @@\n-bye\n```",
        "`moved.txt` +1 · was old.txt",
        "+last verse",
        "`logo.png` new · binary",
        "`empty` new",
        "`run.sh` now executable",
        "now a link",
        "+same.txt",
        "+inside",
        "`nested` new · a repository",
    ):
        assert expected in text
    assert "ignored-line" not in text and "`same.txt`" not in text
    assert git_dir() == before and not list(repo.temporary.iterdir())


async def test_any_name_has_its_lines_and_its_button(repo):
    names = [
        "caf\udce9",
        "caf\udce8",
        'a "b"\t\n\\',
        "--cached",
        ":(top)*",
        "a => b",
        "é/" * 70 + "x",
    ]
    repo.write({name: f"content {n}\n" for n, name in enumerate(names)})
    reply = await repo.send("/diff")  # There is no commit yet.
    assert all(f"+content {n}" in reply.text for n in range(len(names)))
    pressed = [await repo.text(data) for data in buttons(reply).values()]
    assert sorted(re.findall(r"content (\d)", text) for text in pressed) == [[n] for n in "0123456"]
    assert re.findall(r"content \d", await repo.text("/diff :(top)*")) == ["content 4"]
    assert re.findall(r"content \d", await repo.text("/diff -- --cached")) == ["content 3"]


async def test_revisions_and_paths(repo):
    repo.commit({"a.py": "first\n", "docs/b c.md": "first\n", "gone": "was here\n"})
    repo.git("branch", "docs")
    repo.commit({"a.py": "second\n"})
    repo.write({"docs/b c.md": "edited\n", "turn": "a file\n", "gone": None})

    async def changed(arguments):
        return set(re.findall(r"^`(.+?)` ", await repo.text(f"/diff {arguments}"), re.MULTILINE))

    assert await changed("HEAD~1") == {"a.py", "docs/b c.md", "turn", "gone"}
    assert await changed("HEAD~1 a.py") == await changed("docs..main") == {"a.py"}
    assert await changed("docs…") == await changed("docs — a.py") == {"a.py"}
    assert await changed("“docs/b c.md”") == await changed("docs/") == {"docs/b c.md"}
    assert await changed(f"{repo.root}/gone") == {"gone"}
    assert await changed("./turn") == {"turn"}
    assert await repo.text("/diff a.py") == "There are no uncommitted changes in a.py."
    both = buttons(await repo.send("/diff docs"))
    assert "+second" in await repo.text(both["Since the revision"])
    assert "+second" not in (path := await repo.text(both["In the path"])) and "+edited" in path

    written = repo.root / "written"
    for bad in (
        f"--output={written}",
        "nothing",
        "..",
        "/etc",
        "^HEAD",
        "HEAD:a.py",
        "a\0",
        "x..y",
    ):
        with pytest.raises(UserError, match="is no revision, and no file"):
            await repo.send(f"/diff {bad}")
    with pytest.raises(UserError, match="is no file or folder"):
        await repo.send(f"/diff HEAD --output={written}")
    assert not written.exists()

    repo.folder = repo.root / "docs"
    repo.write({"docs/new.md": "new\n"})
    assert await changed("HEAD~1") == {"b c.md", "new.md"}
    repo.folder = repo.temporary
    with pytest.raises(UserError, match="not a git repository"):
        await repo.send("/diff")


async def test_converted_line_ends_and_filters_make_no_change(repo):
    repo.git("config", "--global", "filter.pointer.clean", "sha256sum")
    repo.git("config", "core.autocrlf", "true")
    files = {".gitattributes": "*.bin filter=pointer\r\n", "a.bin": "big", "b.txt": "1\r\n2\r\n"}
    repo.commit(files)
    repo.write(files)
    os.utime(repo.root / "a.bin", (0, 0))
    assert await repo.text("/diff") == "There are no uncommitted changes."
    repo.write({"b.txt": "1\r\n3\r\n"})
    assert "\n 1\n-2\n+3\n" in await repo.text("/diff")


async def test_many_files_come_in_pages_and_a_late_button_still_works(repo):
    repo.commit({"first": ""})
    repo.write({f"src/{'deep/' * 30}{n:02}.py": f"value_{n} = {n}\n" for n in range(45)})
    first = await repo.send("/diff src")
    assert len(first.text) < 1900 and "value_44" in Page(first.files[0].content).text
    second = await repo.send(buttons(first)["More files (25)"])
    third = await repo.send(buttons(second)["More files (5)"])
    assert not second.files and list(buttons(third)) == [f"{n}.py" for n in range(40, 45)]
    repo.commit({})
    late = await repo.text(buttons(second)["21"])
    assert "Changes since" in late and "+value_20 = 20" in late
    repo.git("rm", "-rq", "src")
    assert "not among the changes" in await repo.text(buttons(second)["21"])
    with pytest.raises(UserError, match="expired"):
        await repo.send(buttons(second)["21"].replace(SESSION, "a" * 10))


async def test_what_is_huge_does_not_crowd_out_the_rest(repo, monkeypatch):
    monkeypatch.setattr(versions, "_MAX_NEW_FILES", 10)
    monkeypatch.setattr(versions, "_MAX_IN_A_NEW_FOLDER", 5)
    repo.write({f"node_modules/{n}.js": "x\n" for n in range(11)})
    repo.write({"a.min.js": "x" * 2**20, "lock": "entry\n" * 4000, "src/z.py": "small = 1\n"})
    reply = await repo.send("/diff")
    assert "+small = 1" in reply.text and reply.text.count("too long to show") == 2
    assert "`node_modules` new · a repository, or a folder of many files" in reply.text
    lock = await repo.send(buttons(reply)["lock"])
    assert Page(lock.files[0].content).text.count("entry") == 4000 and "+entry" in lock.text
    assert "+x" in await repo.text("/diff node_modules/3.js")
    repo.commit({})
    repo.write({f"node_modules/more-{n}.js": "" for n in range(11)} | {"z.py": "wanted\n"})
    text = await repo.text("/diff")
    assert "+wanted" in text and "only 10 are listed" in text


async def test_a_turn_has_its_own_changes_alone_and_no_secrets(repo):
    repo.commit({"a.py": "1\n", "old.crt": KEY + "1\n", "auth.json": "hidden-1\n", "mode": ""})
    repo.write({"earlier.txt": "before the turn\n", "local.yml": "hidden-2\n"})
    checkpoints = Checkpoints(repo.workspace(None, repo.root))
    turn = {"id": 1, "session": SESSION, "workspace": repo.root, "started_at": 1}
    with pytest.raises(UserError, match="No turn"):
        await repo.send("/diff turn")
    turn["before"] = await checkpoints.take()
    repo.write({"a.py": "2\n"})
    repo.git("commit", "-qm", "Work", "a.py")
    repo.git("mv", "auth.json", "moved.json")
    repo.write({".env": "hidden-3\n", "new.crt": KEY + "hidden-4\n", "old.crt": KEY + "hidden-5\n"})
    repo.write({".gitignore": "local.yml\n", "token.py": f"{SECRET}\n"})
    (repo.root / "mode").chmod(0o600)

    repo.records = [TurnRecord(**turn)]
    assert "so far" in await repo.text("/diff turn")
    repo.records = [TurnRecord(**turn, ended_at=2, after=await checkpoints.take())]
    repo.write({"a.py": "3\n"})
    text = await repo.text("/diff turn")
    assert "-1\n+2\n" in text and "earlier" not in text and "`mode` other permissions" in text
    repo.overlapping = repo.records
    assert "Another session" not in text and "Another session" in await repo.text("/diff turn")
    for shown in (text, await repo.text("/diff")):
        assert shown.count("in case of secrets") == 4 and "+(redacted)" in shown
        assert "hidden" not in shown
    for arguments in ("moved.json", "turn moved.json", "old.crt"):
        assert "in case of secrets" in await repo.text(f"/diff {arguments}")
    repo.records = [TurnRecord(**turn, ended_at=2, problem="The disk was full.")]
    with pytest.raises(UserError, match="The disk was full"):
        await repo.send(f"/diff turn {SESSION} 1")


async def test_the_page_is_highlighted_text_that_loads_nothing(repo, monkeypatch):
    monkeypatch.setattr(lines, "LEXING_TIMEOUT", 120)
    markup = '</div><script src="https://example.org/a.js">&amp;</script>'
    body = "def long_enough():\n    pass\n" * 150
    repo.commit({"a.py": f'"""One\ntwo."""\nprice = 1\n{body}'})
    repo.write({"a.py": f'"""One\ntwo."""\nprice = 2\n{body}', "<b>.py": f"{body}# {markup}\n"})
    repo.write({"c.py": f"key = '{SECRET}'\n"})
    html = (await repo.send("/diff")).files[0].content
    parsed = Page(html)
    assert markup in parsed.text and "<b>.py" in parsed.text and "secret" not in parsed.text
    assert not parsed.tags & {"script", "b", "link", "img"} and "url(" not in html
    links = {value for name, value in parsed.attributes if name in ("href", "src")}
    assert links == {f"#{value}" for name, value in parsed.attributes if name == "id"}
    assert '<i class="s">two."""</i>' in html
    assert 'data-n="3+">price = <mark><i class="n">2</i></mark></div>' in html


async def test_the_page_is_bounded_in_time_and_size(repo, monkeypatch, tmp_path):
    (endless := tmp_path / "endless.py").write_text("import signal; signal.pause()")
    monkeypatch.setattr(lines, "_LEXING", endless)
    monkeypatch.setattr(lines, "LEXING_TIMEOUT", 0.001)
    hunks = "@@ -0,0 +1,9 @@\n+pass\n+" + "&" * 9000
    files = [FileDiff(f"{n}.py", "added", added=2, hunks=hunks) for n in range(9)]
    html = await page.render("", (), files, repo.workspace(None, repo.root), 25_000)
    assert ">pass</div>" in html and "7,000 more characters" in html
    assert html.count("no room for it") == 7 and len(html) < 30_000


async def test_a_receipts_diff_outlasts_its_session_and_stays_in_its_chat(gateway, model, platform):
    chat, other = platform.dm(), platform.dm(1)
    subprocess.run(["git", "init", "-q"], cwd=gateway.workspace, env=gateway.env, check=True)
    (gateway.workspace / "earlier.txt").write_text("before the turn\n")
    gateway.agent["allowed_tools"] = ["Bash"]
    work = "seq 2000 > numbers.txt; echo 'price = 1' > small.py"
    model.script("cue-work", Tool("Bash", {"command": work}), Say("all-done"))
    await gateway.start()
    chat.say("cue-work")
    receipt = await chat.offered("Diff")
    chat.say("/diff turn small.py")
    await chat.sees("+price")
    chat.say("/new")
    await chat.sees("New session")

    await chat.press(receipt, "Diff")
    summary = await chat.offered("numbers.txt")
    assert "2 files +2,001" in summary.text and "earlier" not in summary.text
    ((name, html),) = await chat.until(lambda: [m.file for m in chat.messages if m.file], "a file")
    assert name == "changes.html" and "1999\n2000" in Page(html.decode()).text
    await chat.press(summary, "small.py")
    await chat.until(lambda: len(chat.shown("+price")) == 2, "the file's diff")
    for data in (receipt.buttons["Diff"], summary.buttons["small.py"]):
        other.say(data)
    await other.until(lambda: len(other.shown("expired")) == 2, "two refusals")
    assert not platform.refused()
