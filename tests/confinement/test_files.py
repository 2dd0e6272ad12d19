"""What a confined agent can read and write. A refused write may go nowhere, so it is looked for."""

import os

from gateway.testing import Tool
from tests.support.confinement import confine, run_script, use
from tests.support.repositories import git, repository
from tests.support.scripts import told

SECRET = "dummy-words-from-elsewhere"


def secret_in(file):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(SECRET)
    return file


async def readable(gateway, chat, files):
    probes = (f'[ -n "$(head -c 1 {file} 2>/dev/null)" ] && echo got:{file}' for file in files)
    output = await run_script(gateway, chat, "\n".join(probes))
    return [word.removeprefix("got:") for word in output.split() if word.startswith("got:")]


async def test_it_has_its_workspace_and_its_home_and_nothing_else(gateway, chat, model):
    repository(gateway.workspace)
    (gateway.home / ".gitconfig").write_text(
        f"[user]\nname = The Owner\nemail = owner@example.invalid\n[http]\nextraHeader = {SECRET}\n"
    )
    other = secret_in(gateway.root / "other" / "private.txt")
    key = secret_in(gateway.home / ".ssh" / "id_dummy")
    (gateway.workspace / "link").symlink_to(other)
    gateway.env |= {"DATABASE_URL": SECRET, "CLAUDE_CONFIG_DIR": str(gateway.home / ".claude")}
    gateway.agent["env"] = {"GIVEN": "on-purpose"}
    confine(gateway)
    await gateway.start()

    output = await run_script(
        gateway,
        chat,
        "echo made > made.txt; git add made.txt; git commit -qm by-the-agent; echo kept > ~/note\n"
        "cat ~/.gitconfig; echo $GIVEN; grep -aho 'dummy-words[a-z-]*' /proc/[0-9]*/environ",
    )
    assert git(gateway.workspace, "log", "-1", "--format=%an: %s") == "The Owner: by-the-agent"
    assert (gateway.state_dir / "confined/main/home/note").read_text() == "kept\n"
    assert "on-purpose" in output
    assert SECRET not in output
    assert not (gateway.home / ".claude").exists()
    assert not any(message.buttons and "Allow" in message.buttons for message in chat.messages)

    state = [gateway.state_dir / name for name in ("gateway.db", "host/token")]
    late = secret_in(gateway.home / "made-later.txt")
    files = [gateway.config_path, *state, other, key, late, "link", "/etc/shadow", "app.py"]
    assert await readable(gateway, chat, files) == ["app.py"]
    assert SECRET not in await use(model, chat, Tool("Read", {"file_path": str(other)}))

    config = gateway.config_path.read_text()
    targets = [other.with_name("new"), gateway.home / ".profile", gateway.state_dir / "new"]
    targets.append(gateway.workspace / ".git" / "hooks" / "pre-commit")
    writes = [f"echo x > {target}" for target in (*targets, gateway.config_path, ".git/config")]
    await run_script(gateway, chat, "\n".join([*writes, f"rm -r {other.parent}; mv .git moved"]))
    assert [target for target in targets if target.exists()] == []
    assert (other.read_text(), gateway.config_path.read_text()) == (SECRET, config)
    assert git(gateway.workspace, "config", "core.bare") == "false"
    added = {name for name in os.listdir(gateway.workspace) if not name.startswith("script-")}  # noqa: PTH208
    assert added == {".git", "app.py", "link", "made.txt"}
    assert "🔒 confined" in (await told(chat, "/status", "State:")).text


async def test_an_opened_folder_opens_nothing_private_that_it_holds(gateway, chat):
    root = gateway.root
    public, cache = secret_in(root / "docs" / "guide.txt"), secret_in(root / "home/.cache/tool/old")
    private = [secret_in(root / name) for name in ("home/diary", "shop/app.py", "code/lib/app.py")]
    (root / "code" / "lib" / ".git").mkdir()
    gateway.agent |= {"projects": {"shop": str(root / "shop")}, "project_roots": [f"{root}/code"]}
    to_read, one_file = secret_in(cache.parent / "project/app.py"), secret_in(root / "home/log")
    gateway.agent["projects"]["to-read"] = str(to_read.parent)
    listed = [root, to_read.parent, gateway.state_dir, gateway.config_path, root / "typo"]
    confine(gateway, read=["/", *map(str, listed)], write=["~/.cache/tool", "~/log", "~"])
    await gateway.start()

    closed, opened = (
        [public.parent, to_read.parent, gateway.home],
        [cache.parent, gateway.workspace],
    )
    writes = [f"echo x > {folder}/new" for folder in (*closed, *opened)]
    writes += [f"echo added >> {one_file}", "mktemp -p /tmp && echo has-a-tmp"]
    assert "has-a-tmp" in await run_script(gateway, chat, "\n".join(writes))
    assert [folder for folder in (*closed, *opened) if (folder / "new").exists()] == opened
    assert one_file.read_text() == f"{SECRET}added\n"

    gateway.save()  # An editor puts a new file in the old one's place.
    ours = [gateway.config_path, gateway.state_dir / "gateway.db"]
    files = [public, cache, to_read, *private, *ours]
    assert await readable(gateway, chat, files) == [str(public), str(cache), str(to_read)]
    await chat.sees("/home stays closed")
    await chat.sees("/state stays closed")
    await chat.sees("typo is listed in the config, and does not exist")


async def test_folders_that_are_configured_through_links_work_inside(gateway, chat):
    (gateway.root / "alias").symlink_to(gateway.root)
    gateway.agent["workspace"] = str(gateway.root / "alias" / "work")
    gateway.config["state_dir"] = str(gateway.root / "alias" / "state")
    confine(gateway)
    await gateway.start()

    await run_script(gateway, chat, "echo x > here; echo x > ~/there")

    assert (gateway.workspace / "here").exists()
    assert (gateway.state_dir / "confined/main/home/there").exists()
