"""Children, reviews and hand-offs where a session is on another machine."""

from gateway.testing import Say, Tool, eventually
from tests.support.delegation import Child, add_worker, delegate, tool_result, wakes
from tests.support.repositories import repository
from tests.support.scripts import bash, told

RULES = ["mcp__gateway__delegate", "Bash"]


async def childs_task(gateway, **wanted):
    """Wait until the admin's session has a task with these values."""
    seen = []

    async def matching():
        seen[:] = (await gateway.session(chat="1", current=True))["background"]
        return any(wanted.items() <= task.items() for task in seen)

    await eventually(matching, f"a task with {wanted}", state=lambda: str(seen))


async def test_work_goes_to_another_machine_and_its_result_comes_back(
    gateway, model, chat, machines
):
    build = await machines.add("build", "nats", start=False, labels=["linux"])
    (build.home / "work").symlink_to(build.workspace)
    gateway.agent["allowed_tools"] = RULES
    add_worker(gateway, "pooled", machine="linux", workspace="~/work", allowed_tools=RULES)
    add_worker(
        gateway, "builder", machine="build", workspace=str(build.workspace), allowed_tools=RULES
    )
    guest = gateway.chat("2")
    gateway.config["channels"]["test"]["admins"] = ["1"]
    await gateway.start()

    for agent in "builder", "pooled":
        start = delegate(agent=agent, task="cue-never")
        assert "only an admin" in await tool_result(model, guest, start)

    # No machine with the label has ever been in reach, so its home is not known yet.
    early = await Child(model, "early", bash("echo early >> log"), agent="pooled").start(chat)
    await childs_task(gateway, paused=True, note="waiting for its machine")
    notice = await chat.sees("Waiting for a machine labelled `linux`")
    assert "pooled: early" in notice.text
    early.gate.set()
    await build.start()
    await chat.sees(early.report)
    assert [message.id for message in chat.shown("`build` is in reach")] == [notice.id]
    assert (build.files / "log").read_text() == "early\n"
    assert f"Folder: {build.home}/work on the machine build" in wakes(model)[0]

    child = await Child(model, "build", bash("echo built >> log"), agent="builder").start(chat)
    answer = await model.wait_for(child.cue, 2)
    await childs_task(gateway, paused=False)
    await build.stop()
    await childs_task(gateway, paused=True, note="waiting for its machine")
    await told(chat, "/tasks", "grace paused")
    child.gate.set()
    await answer.done.wait()
    await build.start()
    await chat.sees(child.report)
    await gateway.session(chat="1", state="idle", background=[])
    assert (build.files / "log").read_text() == "early\nbuilt\n"
    assert not (gateway.workspace / "log").exists()
    assert [wake.split("\n> ")[1:] for wake in wakes(model)] == [[early.answer], [child.answer]]

    await told(guest, "/handoff builder", "only an admin")
    model.script("cue-carry-on", bash("echo handed >> log"), Say("taken-over"))
    await told(chat, "/handoff builder cue-carry-on", "taken-over")
    assert str(build.workspace) in (await chat.sees("The files do not follow", silent=True)).text
    assert child.report in model.calls_for("cue-carry-on")[0].text
    assert (build.files / "log").read_text() == "early\nbuilt\nhanded\n"
    await gateway.stop()
    await machines.assert_nothing_left()


async def test_a_parent_on_a_machine_has_its_children_there(gateway, model, chat, machines, build):
    await machines.add("spare", "ssh", start=False, labels=["gpu"])
    repository(build.files)
    gateway.agent["allowed_tools"] = RULES
    add_worker(gateway, machine="build", allowed_tools=RULES)
    add_worker(gateway, "trainer", machine="gpu", workspace="~")
    add_worker(gateway, "local", workspace=str(gateway.workspace))
    await gateway.start()

    child = await Child(model, "patch", bash("echo new > new.py"), worktree=True).start(chat)
    child.gate.set()
    await chat.sees(child.report)
    [made] = build.root.glob("*/worktrees/*/task-*/new.py")
    [wake] = wakes(model)
    assert f"{made.parent} on the machine build" in wake and "Files changed: new.py" in wake
    assert not (build.files / "new.py").exists()

    # A reviewer on the gateway's machine has only the diff. One beside the author has the files.
    (build.files / "app.py").write_text("changed-line\n")
    for reviewer in "local", "worker":
        read = Tool("Read", {"file_path": str(build.workspace / "app.py")})
        model.script("+changed-line", read, Say(f"finding-of-{reviewer}"))
        chat.say(f"/review {reviewer}")
        await chat.offered("Hand to main", about=f"finding-of-{reviewer}")
        [seen] = model.calls_for("+changed-line")[-1].tool_results
        assert ("changed-line" in seen) == (reviewer == "worker")
    assert ["`local`" in m.text for m in chat.shown("sees only the patch")] == [True]

    # The machine of the parent lacks this agent's label.
    start = delegate(agent="trainer", task="cue-never", worktree=True)
    assert "The machine of trainer is out of reach" in await tool_result(model, chat, start)
    await told(chat, "/handoff trainer", "on the machine that is first in reach")
