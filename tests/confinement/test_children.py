"""A child is at least as confined as its parent."""

from gateway.testing import Say
from tests.confinement.test_worktrees import COMMIT, worktree
from tests.support.confinement import confine
from tests.support.delegation import Child, add_worker, delegate, wakes
from tests.support.repositories import git, repository
from tests.support.scripts import bash


async def test_a_confined_parent_starts_only_children_that_are_as_confined(gateway, model, chat):
    shop, blog = repository(gateway.workspace), repository(gateway.root / "blog")
    (docs := gateway.root / "docs").mkdir()
    (docs / "guide").write_text("listed-words\n")
    (private := gateway.root / "private").write_text("private-words\n")
    caps = {"memory": "8G", "processes": 4000}
    confine(gateway, read=[str(docs)], **caps)
    gateway.agent["projects"] = {"blog": str(blog)}
    like_main = {key: gateway.agent[key] for key in ("confine", "permissions", "projects")}
    wider = {
        "free": False,
        "reader": caps | {"read": [str(docs), str(blog)]},
        "writer": caps | {"write": [str(docs)]},
        "caller": caps | {"network": ["example.invalid"]},
        "larger": caps | {"memory": "9G"},
        "busier": caps | {"processes": 4001},
        "uncapped": True,
    }
    for name, table in wider.items():
        add_worker(gateway, name, confine=table)
    add_worker(gateway, "blogger", confine=caps | {"memory": "4G"}, workspace=str(blog))
    add_worker(gateway, **like_main)
    await gateway.start()

    refusals = [
        *(({"agent": name}, "less confined") for name in wider),
        ({"agent": "blogger"}, "is not its project"),
        ({"agent": "blogger", "project": "blog"}, "in the same project"),
        ({"agent": "worker", "project": "blog", "worktree": True}, "in the same project"),
    ]
    starts = [delegate(task="cue-never", **arguments) for arguments, _ in refusals]
    model.script("cue-refused", *starts, Say("gave-up"))
    chat.say("cue-refused")
    await chat.sees("gave-up")
    for call, (_, refusal) in zip(model.calls_for("cue-refused")[1:], refusals, strict=True):
        assert refusal in call.tool_results[0]
    assert [session["agent"] for session in await gateway.call("sessions.list")] == ["main"]

    (shop / "draft.py").write_text("uncommitted-words\n")
    (shop / "work.sh").write_text(
        f"cat {docs}/guide {private} {shop}/draft.py; echo HOME=$HOME\n"
        f"touch {docs}/meddled {shop}/meddled\n{COMMIT}\n"
    )
    git(shop, "add", "work.sh")
    git(shop, "commit", "-qm", "Add a script")
    child = Child(model, "patch", bash("sh work.sh 2>&1"), worktree=True)
    child.gate.set()
    model.script("cue-start", child.call, Say("started"))
    chat.say("cue-start")
    card = await chat.offered("Allow", about="Start worker")  # Although the parent may bypass.
    assert "confined" in card.text
    await chat.press(card, "Allow")
    await chat.sees(child.report)

    [output] = model.calls_for(child.cue)[-1].tool_results
    assert "listed-words" in output and f"HOME={gateway.state_dir}/confined/worker/home" in output
    assert "private-words" not in output and "uncommitted-words" not in output
    assert not (docs / "meddled").exists() and not (shop / "meddled").exists()
    assert git(shop, "log", "-1", "--format=%s", "--branches=gateway/*") == "Confined"
    assert git(shop, "log", "-1", "--format=%s") == "Add a script"
    [wake] = wakes(model)
    assert str(worktree(gateway, "task-*")) in wake and "Files changed: new.py" in wake
    await gateway.stop()
    assert gateway.processes() == []
