"""What a card says of the files that a request would change."""

import asyncio
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.api import Asked, AskWithdrawn, FileEdit, LastingRule, Workspace, previews
from gateway.kit import line_diff
from gateway.sessions import ask_files
from gateway.sessions.machine.transition import Transition
from gateway.testing import Say, Tool
from tests.agents import codex_shell, opencode_shell, use_codex, use_opencode

ASKED = Asked("a", "approval", "Edit files")
KEY = "-----BEGIN RSA PRIVATE KEY-----\nswordfish\n"


@pytest.fixture
def card(tmp_path):
    (root := tmp_path / "shop").mkdir()

    async def card(*changes, link=None):
        files = ask_files.AskFiles(Workspace(root, {}, link), [root / "own.toml"], [])
        return await files.look(previews.with_changes(ASKED, changes, str(root)))

    card.root = root
    return card


def numbered(word, count):
    return "".join(f"{word} {number}\n" for number in range(count))


async def test_creating_overwriting_deleting_and_moving_are_told_apart(card):
    for name in "abc":
        (card.root / name).write_text(f"kept\nwas-{name}\n")
    new = await card(FileEdit("new", "write", new="one\n"))
    assert (new.title, new.detail) == ("Create a file", "`new` · +1\n```diff\n+one\n```")
    over = await card(FileEdit("a", "write", new="kept\none\n"))
    assert (over.title, over.full_detail) == ("Overwrite a file", "")
    assert over.detail == "`a` · +1 −1\n```diff\n kept\n-was-a\n+one\n```"
    several = await card(FileEdit("a", "delete"), FileEdit("b", "edit", moved_to="c"))
    assert several.title == "Delete 2 files, move 1"
    assert all(part in several.detail for part in ("-was-a", "-was-c", "Move `b` to `c`"))

    (card.root / "big").write_text("x\n" * 300_000)
    (card.root / "binary").write_bytes(b"\0\1")
    (card.root / "folder").mkdir()
    for name, words in (("big", "500 kB"), ("binary", "2 bytes"), ("folder", "not read")):
        assert words in (await card(FileEdit(name, "write", new="x"))).detail


async def test_no_saved_rule_covers_an_edit_through_a_link(card):
    (card.root / "link").symlink_to(card.root.parent)
    files = ask_files.AskFiles(Workspace(card.root, {}), [], [])
    offering = replace(ASKED, lasting=(LastingRule("Edit", "all edits"),))
    for change, covered in [
        (FileEdit("a", "write", new="x"), True),
        (FileEdit("link/a", "write", new="x"), False),
        (FileEdit("a", "edit", moved_to="link/a"), False),
    ]:
        asked = await files.look(previews.with_changes(offering, [change], str(card.root)))
        assert bool(asked.lasting) is covered


async def test_a_shortened_diff_keeps_the_removed_lines_in_sight(card):
    (card.root / "a").write_text("top\nprecious\nend\n")
    asked = await card(
        FileEdit("a", "write", new=f"{numbered('x', 300)}top\nend\n{numbered('y', 300)}")
    )
    assert "+600 −1" in asked.detail and "\n-precious\n" in asked.detail
    assert len(asked.detail) < 1700 and "… not shown: " in asked.detail
    assert "+y 299" in asked.full_detail and asked.detail.count("\n") < 65

    (card.root / "a").write_text(long := numbered("line", 3000))
    changed = long.replace("line 5\n", "").replace("line 2990\n", "other\n")
    assert "`a` · +1 −2\n" in (await card(FileEdit("a", "write", new=changed))).detail

    many = [FileEdit(f"f{number}", "edit", "old", "new") for number in range(25)]
    asked = await card(*many, FileEdit("a", "delete"))
    assert asked.title == "Edit 25 files, delete 1"
    assert asked.detail.endswith("And 6 more · +5 −3,005")
    huge = await card(FileEdit("huge", "write", new="x\n" * 150_000))
    assert 100_000 < len(huge.full_detail) <= 200_000


@pytest.mark.parametrize("kind", ["write", "delete", "edit"])
async def test_what_a_secret_file_holds_is_never_shown(card, kind):
    held = {".env": "swordfish\n", "own.toml": "swordfish\n", "notes": KEY}
    held |= {} if kind == "edit" else {"../outside": "swordfish\n"}
    for name, text in held.items():
        (card.root / name).write_text(text)
    (card.root / "link").symlink_to(".env")
    for name in (*held, "link"):
        asked = await card(FileEdit(name, kind, old="swordfish", new="other" * (kind != "delete")))
        assert "swordfish" not in asked.detail + asked.full_detail
        assert "−" in asked.detail and "in case of secrets" in asked.detail
    assert "leads to .env" in asked.detail


async def test_a_host_that_does_not_answer_only_delays_the_card(card, monkeypatch):
    class Silent:
        async def file_request(self, *request):
            await asyncio.Event().wait()

    monkeypatch.setattr(ask_files, "_TIMEOUT", 0.01)
    asked = await card(FileEdit("a", "write", "swordfish", "new"), link=Silent())
    assert "replacing anything" in asked.detail and "swordfish" not in asked.detail


@settings(max_examples=50, deadline=None)
@given(*[st.lists(st.sampled_from("abcdefgh"), max_size=30)] * 2)
def test_a_diff_accounts_for_every_line(old, new):
    lines = line_diff.between("\n".join(old), "\n".join(new))
    removed, added = ([line[1:] for line in lines if line[0] == sign] for sign in "-+")
    assert sorted(old + added) == sorted(new + removed) and bool(lines) == (old != new)


def test_output_after_a_request_waits_until_its_files_have_been_looked_at(sim):
    sim.begin_turn()
    sim.decode = lambda line: [Asked("a", "approval", "Run", reads=("/work",)), AskWithdrawn("a")]
    transition = Transition(sim.peek(), sim)
    transition.read([b"{}"], 3)
    assert not transition.step.effects
    transition.looked_at(transition.awaited)
    assert transition.step.effects and not sim.state.asks


def claude_calls(path):
    return [Tool("Read", {"file_path": path}), Tool("Write", {"file_path": path, "content": "new"})]


def codex_calls(path):
    patch = f"*** Begin Patch\n*** Add File: {path}\n+new\n*** End Patch"
    return [codex_shell(f"apply_patch <<'EOF'\n{patch}\nEOF")]


def opencode_calls(path):
    return [Tool("write", {"filePath": path, "content": "new"})]


@pytest.mark.parametrize(
    ("use", "shell", "overwriting"),
    [
        (lambda _: None, None, claude_calls),
        (use_codex, codex_shell, codex_calls),
        (use_opencode, opencode_shell, opencode_calls),
    ],
    ids=["claude", "codex", "opencode"],
)
async def test_real_agents_read_unasked_and_show_what_they_overwrite(
    gateway, model, chat, use, shell, overwriting
):
    use(gateway)
    (gateway.workspace / "app.py").write_text("precious\n")
    (gateway.workspace / "outward").symlink_to(gateway.home)
    reads = ["ls && cat app.py | grep -n 'prec.*s$'", "ls outward/"] if shell else []
    calls = [*map(shell or str, reads), *overwriting(str(gateway.workspace / "app.py"))]
    model.script("cue-work", *calls, Say("all-done"))
    await gateway.start()
    chat.say("cue-work")
    if shell:
        await chat.press(await chat.offered("Deny", about="ls outward/"), "Deny")
        assert "1:precious" in model.calls_for("cue-work")[1].tool_results[0]
    card = await chat.offered("Deny", about="Overwrite a file")
    assert "-precious\n+new" in card.text
    await chat.press(card, "Deny")
    await chat.sees("all-done")
