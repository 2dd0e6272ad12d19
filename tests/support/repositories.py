"""Real git repositories for a test."""

import os
import subprocess

IDENTITY = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")


def git(folder, *arguments):
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    command = ["git", *IDENTITY, *arguments]
    return subprocess.check_output(command, cwd=folder, env=env, text=True).strip()


def commit(folder, name, text="text\n"):
    (folder / name).write_text(text)
    git(folder, "add", name)
    git(folder, "commit", "-qm", f"Write {name}")
    return git(folder, "rev-parse", "HEAD")


def commit_all(folder):
    """Make a repository of the files that are there."""
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Begin"]):
        git(folder, *arguments)


def repository(folder):
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "-q", "-b", "main")
    commit(folder, "app.py")
    return folder
