"""What "Always allow" saves: of use next time, and never more than its words say."""

import pytest

from gateway.api import PermissionRules

POLICY = PermissionRules(workspace="/shop")


def keys(command, folder="."):
    return [rule.key for rule in POLICY.judge("command", command=command, folder=folder).lasting]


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


def test_one_rule_covers_edits_but_not_of_setup_or_elsewhere():
    assert [rule.key for rule in POLICY.judge("edit", paths=["a", "b/c"]).lasting] == ["Edit"]
    for path in (".git/config", "../a"):
        assert not POLICY.judge("edit", paths=["a", path]).lasting
