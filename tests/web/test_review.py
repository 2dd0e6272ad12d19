"""A turn's steps, its diff and its undo, over HTTP."""

from gateway.testing import Say
from tests.support.repositories import commit_all, git
from tests.support.scripts import bash, exchange, transcript
from tests.web.client import ADMIN_KEY


async def test_a_turn_is_read_compared_undone_and_redone(gateway, model, serve, chat):
    gateway.agent["allowed_tools"] = ["Bash"]
    (cart := gateway.workspace / "cart.py").write_text("def total(p):\n    return sum(p)  # 😀\n")
    (notes := gateway.workspace / "notes.md").write_text("old\n")
    commit_all(gateway.workspace)
    change = f"sed -i s/sum/max/ cart.py; echo {ADMIN_KEY} > notes.md; echo a=1 > .env"
    model.script(
        "cue-fix", bash(change, text="First *this*."), bash("echo said; exit 3"), Say("Fixed.")
    )
    api = await serve()
    chat.say("cue-fix")
    await chat.offered("Undo")
    session = f"/api/v1/sessions/{(await gateway.session())['id']}"

    entries = (await api.get(f"{session}/transcript")).json
    steps = [(e["step"]["outcome"], e["step"]["output"]) for e in entries if e["role"] == "tool"]
    assert [outcome for outcome, _ in steps] == ["ok", "failed"] and "said" in steps[1][1]
    assert entries[1]["markup"][0]["children"][1] == {"tag": "em", "children": ["this"]}
    after = await api.get(f"{session}/transcript?after={entries[-2]['id']}")
    assert after.json == entries[-1:]

    async def diff(query=""):
        return (await api.get(f"{session}/diff?{query}")).json

    secret, changed, masked = (await diff())["files"]
    assert (secret["omitted"], secret["patch"]) == ("secret", "")
    assert "-    return sum(p)  # 😀\n+    return max(p)  # 😀" in changed["patch"]
    assert "+(redacted)" in masked["patch"]
    [file] = (await diff("highlight=true&path=./cart.py"))["files"]
    same, old, new = file["hunks"][0]["lines"]
    assert [(x["old"], x["new"]) for x in (same, old, new)] == [(1, 1), (2, None), (None, 2)]
    assert ["max", "n", True] in new["spans"] and ["# 😀", "c", False] in new["spans"]

    git(gateway.workspace, "commit", "-qam", "Fix")
    assert [file["path"] for file in (await diff())["files"]] == [".env"]
    assert len((await diff("turn=last"))["files"]) == 3
    assert (await diff("revision=HEAD~1..HEAD"))["files"] == [changed, masked]
    for query, cause in [
        ("revision=--output=x", "no revision"),
        ("path=../etc", "stays within"),
        ("turn=99", "no longer kept"),
        ("turn=1&revision=HEAD", "not both"),
    ]:
        assert cause in (await diff(query))["error"]

    [turn] = (await api.get(f"{session}/turns")).json
    notes.write_text("mine\n")
    assert "not undone" in (await api.post(f"{session}/undo", {"turn": 1, "redo": True})).text
    preview = (await api.post(f"{session}/undo", {"turn": turn["id"]})).json
    assert preview["left_alone"] == [{"path": "notes.md", "reason": "changed since"}]
    assert {"path": "cart.py", "action": "revert"} in preview["files"] and "max" in cart.read_text()
    done = await api.post(f"{session}/undo/{preview['token']}")
    assert done.json["files"] == preview["files"] and "sum" in cart.read_text()
    assert "already" in (await api.post(f"{session}/undo/{preview['token']}")).json["error"]
    assert (await api.get(f"{session}/turns")).json == [turn | {"undone": True}]
    await chat.offered("Redo", about="Undone")
    assert "The user undid" in transcript(await exchange(model, chat))

    redo = (await api.post(f"{session}/undo", {"turn": turn["id"], "redo": True})).json
    await api.post(f"{session}/undo/{redo['token']}")
    assert "max" in cart.read_text() and notes.read_text() == "mine\n"
