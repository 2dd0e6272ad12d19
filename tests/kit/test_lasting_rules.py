"""What "Always allow" saves: of use next time, and never more than its words say."""

import os
import shutil
import subprocess

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gateway.api import PermissionRules
from gateway.kit import shell_lines

POLICY = PermissionRules(workspace="/shop")


def keys(command, folder="."):
    return [rule.key for rule in POLICY.judge("command", command=command, folder=folder).lasting]


def here(text, opening="cat <<'EOF'", closing="EOF\n"):
    """A word as Claude Code writes a commit's message."""
    return f'"$({opening}\n{text}\n{closing})"'


MESSAGE = """fix(cart): don't call `total()` at EOF (#12)

# "$HOME" and $(pwd); rm a \N{ROBOT FACE}

Co-Authored-By: Claude <noreply@anthropic.com>"""


@pytest.mark.parametrize(
    ("command", "starts"),
    [
        ("pytest -q tests/x.py", ["pytest"]),
        ("pytest -k 'a or (b); c' tests/*.py 'a::b[1]' || true", ["pytest"]),
        ("pytest -q 2>&1 | grep -v 'a | b' | tail -n 20", ["pytest"]),
        ("cd /shop && pytest 2>/dev/null; cd api && pytest -x", ["pytest"]),
        (".venv/bin/python -m pytest -q", [".venv/bin/python -m pytest"]),
        ("CI=1 uv run pytest x", ["CI=1 uv run pytest"]),
        ("pytest /shop/a --junitxml=out/a.xml; git diff a..b -- ./c", ["pytest", "git diff"]),
        ("npm test -- --watch=false", ["npm test"]),
        ("npm run test:unit x", ["npm run test:unit"]),
        ("python manage.py test shop", ["python manage.py test"]),
        ("ruff check . && cargo test foo\nmake lint", ["ruff check", "cargo test", "make lint"]),
        ('git add -A && git commit -m "One.\n\nTwo; three."', ["git add", "git commit"]),
        (f"git commit -m {here(MESSAGE)}", ["git commit"]),
        (f"git commit -m {here('One.')} -q && git status", ["git commit", "git status"]),
        ('git commit -m "$(cat << "END"\nEOF\nEND\n  )"', ["git commit"]),
    ],
)
def test_routine_commands_are_saved_by_how_they_start(command, starts):
    assert keys(command) == [f"start:{start}" for start in starts]


@pytest.mark.parametrize(
    "command",
    [
        *("rm -r build", "git push", "npm run deploy", "npm install x", "sudo pytest", "A=1"),
        *("uv run python -c pass", "sh -c test", "python -m pip install x", "npx", "cd api"),
        *(f"pytest {rest}" for rest in ("; rm a", "& rm a", "| sh", "> a", "< a", "`a`", "$(a)")),
        *(f"pytest {rest}" for rest in ('"$(a)"', "$A", "\\; a", "*(e:a:)", "'open", "# a")),
        *(f"pytest | {rest}" for rest in ("tail /etc/a", "grep a /etc/a", "grep -r a", "cat a")),
        *(f"pytest {rest}" for rest in (">/dev/nullx", "2>&1x", "| grep '-r'", "| tailor")),
        *(f"cd {folder} && pytest" for folder in ("..", "/", "~", "-", "/shop/../a", ".*")),
        *("black /blog", "npm test --prefix ../blog", "pytest --basetemp=/", "make test -C../a"),
        *("git diff --no-index a /etc/a", "git log --output=.git/config", "pytest /shop/../a"),
        *("*/pytest", "'a b/pytest'", "cd a; cd ..; pytest", "echo a"),
    ],
)
def test_any_other_line_is_saved_only_as_it_stands(command):
    assert keys(command) == [f"command:{command}"]


def test_nothing_is_saved_that_is_too_long_to_read_or_runs_elsewhere():
    assert keys("echo " + "a" * 200) == keys("cat <<E\na\nE") == keys("A=1 " * 900 + "tox") == []
    assert keys("pytest", "/tmp") == keys("pytest", "../a") == keys("rm a", "api") == []
    assert keys("pytest", "/shop/api") == ["start:pytest"]


def test_no_other_substitution_counts_as_text():
    openings = ["cat <<EOF", "cat <<-'EOF'", "sh <<'EOF'", "cat a <<'EOF'", "rm a; cat <<'EOF'"]
    openings += [f"cat <<'EOF'{rest}" for rest in (" | sh", " >a", "; rm a", "x", " \\")]
    texts = ["EOF\nrm a", "EOF\nrm a\ncat <<'EOF'", 'EOF)"; rm a; "', "EOF (a)", "EO\\\nF", "\1"]
    # Where a shell finds the end of a substitution by counting parentheses, these move it.
    texts += [')"; rm a; "(', "(", "'(' )", "`(` )", '"(" )', "\\()", "${a(} )", "# (\n)"]
    words = [
        *(here("a", opening) for opening in openings),
        *(here("a", closing=closing) for closing in ("EOF", " EOF\n", "EOF \n", "EOF\nrm a\n")),
        *map(here, texts),
        *(here("a")[1:-1], f"# {here('a')}", f"{here('a')}$(a)", f"{here('a')} > a"),
        here("'") + """ ')"; rm a; "'""",
        "'" + here("'; rm a; '") + "'",
    ]
    assert [word for word in words if keys(f"git commit -m {word}")] == []


def test_a_here_document_is_only_an_argument_and_is_judged_as_one():
    lines = [
        *(here("pytest"), f"git {here('commit')}", f"python -m {here('pytest')}"),
        *(f"{here('CI=1')} pytest", f"{here('echo')}; pytest", f"cd {here('api')}; pytest"),
        *(f"git log {here('--output=a')}", f"black {here('/blog')}", "black " + here("..\n")),
        f"git commit -m {here('a')}; rm a",
    ]
    assert [line for line in lines if keys(line)] == []
    assert not POLICY.reads(f"cat {here('a')}")


@settings(max_examples=int(os.environ.get("SHELL_EXAMPLES", 100)), deadline=None, database=None)
@given(
    st.lists(
        st.sampled_from(
            [*"\n\n'\"`$#\\(){}; \t\1", "EOF", "EO", "F", "(a)", "$(>ran)", "\n>ran\n"]
        ),
        max_size=8,
    ).map("".join)
)
@example(MESSAGE)
@example("EOF (a)\n>ran")
def test_real_shells_agree_on_what_counts_as_text(tmp_path_factory, text):
    line = f"printf %s, {here(text)} end"
    if not (commands := shell_lines.commands(line, here_texts=True)):
        return
    folder = tmp_path_factory.mktemp("shell")
    env = {"PATH": os.defpath, "HOME": str(folder)}
    for shell in filter(None, map(shutil.which, ("bash", "dash", "zsh"))):
        done = subprocess.run([shell, "-c", line], cwd=folder, env=env, capture_output=True)
        assert (done.stdout.decode(), done.stderr) == (f"{commands[0][2]},end,", b""), shell
        assert not list(folder.iterdir())


def test_one_rule_covers_edits_but_not_of_setup_or_elsewhere():
    assert [rule.key for rule in POLICY.judge("edit", paths=["a", "b/c"]).lasting] == ["Edit"]
    for path in (".git/config", "../a"):
        assert not POLICY.judge("edit", paths=["a", path]).lasting
