"""/diff and the `reply` tool withhold the same files."""

import os
import shutil

from gateway.testing import Say, Tool
from tests.support.repositories import commit_all, git

KEY = "-----BEGIN EC PRIVATE KEY-----\n" + "line\n" * 10
BY_NAME = ["credentials.json", "deep/[x]/.pgpass", ".aws/config", ".env-production", "a.pem"]
BY_CONTENT = ["server.crt", "notes.md"]
SECRET = [*BY_NAME, *BY_CONTENT, "gateway.toml"]
HARMLESS = ["menu.txt", ".env.example", ".envoy.yaml", "id_visa"]


async def test_both_withhold_the_same_files(gateway, model, chat):
    work = gateway.workspace
    gateway.config_path = work / "gateway.toml"
    gateway.save()
    for name in [*HARMLESS, *BY_NAME, *BY_CONTENT]:
        (work / name).parent.mkdir(parents=True, exist_ok=True)
        (work / name).write_text(KEY if name in BY_CONTENT else "first\n")
    commit_all(gateway.workspace)
    for name in [*HARMLESS, *SECRET]:
        with (work / name).open("a") as file:
            file.write("# hidden-value\n" if name in SECRET else f"# shown in {name}\n")
    calls = [Tool("mcp__gateway__reply", {"files": [name]}) for name in SECRET]
    model.script("cue-send", *calls, Say("tried"))
    await gateway.start(save=False)

    chat.say("/diff")
    shown = (await chat.sees("in case of secrets")).text
    assert "hidden-value" not in shown
    assert all(f"shown in {name}" in shown for name in HARMLESS)
    assert all(name in shown for name in SECRET)
    chat.say("cue-send")
    await chat.sees("tried")
    results = str(model.calls[-1].body["messages"])
    assert results.count("so it was not sent") + results.count("never sent") == len(SECRET)


async def test_diff_withholds_what_was_deleted_or_renamed_or_has_an_unreadable_name(gateway, chat):
    work = gateway.workspace
    odd = work / os.fsdecode(b"caf\xe9.env")
    (work / "old.txt").write_text(KEY + "hidden-value\n")
    (work / "menu.txt").write_text("tea\n")
    (work / "auth.json").write_text("hidden-value\n")
    odd.write_text("old\n")
    commit_all(gateway.workspace)
    (work / "old.txt").unlink()
    git(gateway.workspace, "mv", "auth.json", "moved.json")
    (work / "menu.txt").write_text("juice\n")
    odd.write_text("hidden-value\n")
    await gateway.start()
    chat.say("/diff")
    assert "hidden-value" not in (await chat.sees("+juice")).text


async def test_diff_withholds_a_secret_that_changes_while_it_runs(gateway, chat):
    work = gateway.workspace
    for name in ("menu.txt", ".env"):
        (work / name).write_text("old\n")
    commit_all(gateway.workspace)
    (work / "menu.txt").write_text("juice\n")
    # As an agent might, this git edits the file just before the patch is made.
    edit = 'case "$*" in *--name-*) ;; *" diff "*) echo hidden-value >> .env;; esac'
    (gateway.home / "git").write_text(f'#!/bin/sh\n{edit}\nexec {shutil.which("git")} "$@"\n')
    (gateway.home / "git").chmod(0o700)
    gateway.env["PATH"] = f"{gateway.home}:{gateway.env['PATH']}"
    await gateway.start()
    chat.say("/diff")
    shown = (await chat.sees("+juice")).text
    assert "hidden-value" not in shown and ".env" in shown
