"""Which commands are allowed as plain reads, in a real folder."""

import os

import pytest

from gateway.api import Answer, Asked, PermissionRules, Workspace
from gateway.kit import plain_reads, read_check
from gateway.sessions.ask_files import AskFiles

PLAIN = r"""
ls
ls -la src . && pwd
cat app.py src/a.py | head -20
sed -n '1,200p' src/a.py; nl -ba app.py | sed -n 5,+3p
sed -n '/^def /,$p' app.py
grep -rn "def \(a\|b\)$" src --include='*.py' 2>/dev/null || true
grep -c -e one -e two app.py
rg -n -C3 --glob '!*.lock' "a|b" src
rg --files -g '*.py' | sort | uniq -c | tail -n +2
find . -maxdepth 2 \( -name '*.py' -o -type d \) -not -path './.git/*'
wc -l src/*.py 'a file'
printf '%s\n' '--- a ---'; echo done
cat src/../app.py inward absolute-inward/a.py missing
ls settings
"""
MORE_THAN_A_READ = r"""
cat app.py > copy
cat app.py >> copy
cat app.py 2> errors
cat app.py 2>/dev/null.txt
cat app.py 2>&1x
cat < app.py
cat app.py | tee copy
cat app.py | sh
cat app.py & ls
cat app.py |& cat
ls; rm app.py
ls # a comment
(ls)
cat $(which sh)
cat "$(ls)"
cat "`ls`"
cat <(ls)
cat $HOME/x
cat "$HOME/x"
cat ~/x
cat =sh
cat {app.py,../x}
cat ?
cat .*/x
cat **/x
cat 'unclosed
A=1 ls
./ls
/bin/ls
cd .. && ls
find . -exec ls ';'
find . -delete
find . -fprint x
find -L . -name x
find . -name *
sed -i -n 1p app.py
sed -n 1p app.py -i
sed -n '1p;w copy' app.py
sed -n '1e ls' app.py
sed -n '/[/]/p' app.py
rg --pre ls x src
rg --pre=ls x src
rg -z x src
rg -nL x src
rg --hostname-bin ls x src
grep -R x src
grep -f app.py app.py
grep * app.py
grep -e * app.py
sort -o copy app.py
sort --compress-program=sh app.py
uniq app.py copy
wc --files0-from=app.py
tail -f app.py
ls -LR
printf -v PATH x
printf '%n' PATH
echo ../*
git status
git -c core.pager=sh log
git diff --ext-diff
"""
OUT_OF_BOUNDS = r"""
cat ../outside/x
cat /etc/hostname
ls ..
cat outward/x
cat outward/missing
cat outward/../x
ls outward
cat */x
cat roundabout
cat loop
cat app.py -- ../outside/x
head app.py -n ../outside/x
grep -e x ../outside/x
grep ! ../outside/x
grep '' ../outside/x
grep x -e y ../outside/x
rg x ../outside
rg --files ../outside
find .. -name x
cat settings/gateway.toml
cat to-settings
cat settings/*
grep -r token .
grep -r token
rg token
rg token settings-folder
cat odd/*
"""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("reads") / "shop"
    files = ("app.py", "a file", "src/a.py", "settings/gateway.toml", "odd/--pre=sh", ".env")
    for name in (*files, "../outside/x", "bin/cat"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    links = {
        "inward": "src/a.py",
        "absolute-inward": root / "src",
        "outward": "../outside",
        "roundabout": f"/proc/self/root{root}/app.py",
        "loop": "loop",
        "to-settings": "settings/gateway.toml",
        "settings-folder": "settings",
        "to-env": ".env",
    }
    for name, target in links.items():
        (root / name).symlink_to(target)
    return root


def is_allowed(root, line, folder="."):
    protected = [str(root / "settings" / "gateway.toml")]
    reads = PermissionRules(workspace=str(root), protected=protected).reads(line, folder)
    return bool(reads and read_check.names_inside(reads, [str(root)], protected, ["cat"]))


@pytest.fixture(autouse=True)
def _path(monkeypatch):
    monkeypatch.setenv("PATH", "/usr/bin:/bin")


def test_plain_reads_in_the_workspace_are_allowed(root):
    assert [line for line in PLAIN.strip().splitlines() if not is_allowed(root, line)] == []
    assert is_allowed(root, "ls\ncat a.py ../app.py", "src")


def test_a_line_that_could_write_or_run_something_is_no_plain_read():
    lines = [*MORE_THAN_A_READ.splitlines(), "ls\nrm x", "ls \0", "ls\r", "ls " + "a" * 5000]
    assert [line for line in lines if plain_reads.paths_read(line) is not None] == []


def test_reads_that_leave_the_workspace_or_reach_protected_files_are_not(root):
    lines = OUT_OF_BOUNDS.strip().splitlines()
    assert [line for line in lines if plain_reads.paths_read(line) is None] == []
    assert [line for line in lines if is_allowed(root, line)] == []
    assert not is_allowed(root, "ls", "..") and not is_allowed(root, "ls", "outward")


def test_nothing_is_allowed_if_the_workspace_could_supply_the_program(root, monkeypatch):
    for folder, allowed in ((root / "src", True), (root / "bin", False), (".", False)):
        monkeypatch.setenv("PATH", f"{folder}:/usr/bin")
        assert is_allowed(root, "cat app.py") == allowed


async def test_the_gateway_asks_about_secret_files_and_when_it_cannot_look(root):
    async def outcome(name, link=None):
        files = AskFiles(Workspace(root, {"PATH": os.defpath}, link), [], [root.parent / "outside"])
        return type(await files.look(Asked("a", "approval", "Run", reads=(str(root / name),))))

    class Gone:
        python = "python"

        async def run(self, *arguments, **options):
            raise ConnectionError("the host is gone")

    assert await outcome("app.py") is await outcome(root.parent / "outside" / "x") is Answer
    assert await outcome(".env") is await outcome("to-env") is Asked
    assert await outcome("app.py", Gone()) is Asked
