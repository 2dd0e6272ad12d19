"""What the dashboard does with a session, where that is on another machine or confined."""

from gateway.testing import Say, Tool, eventually
from tests.support.confinement import confine
from tests.support.machines import Machines
from tests.support.repositories import repository
from tests.support.scripts import bash


async def test_on_one_of_several_machines(gateway, model, api):
    async with Machines(gateway) as machines:
        await machines.add("spare", "nats", start=False, labels=["linux"])
        build = await machines.add("build", "nats", labels=["linux"])
        repository(build.files)
        gateway.agent |= {"machine": "linux", "workspace": str(build.workspace)}
        gateway.agent["allowed_tools"] = ["Bash"]
        await gateway.start()

        async def listed():
            sites = {site["machine"]: site for site in (await api.get("/api/v1/projects")).json}
            return sites["build"]["projects"] and sites

        sites = await eventually(listed, "the machine's projects")
        assert "spare is out of reach" in sites["spare"]["error"]
        wanted = {"project": sites["build"]["projects"][0]["name"]}
        assert "runs on spare, build" in (await api.post("/api/v1/sessions", wanted)).text
        started = (await api.post("/api/v1/sessions", wanted | {"machine": "build"})).json
        await give_review_and_undo(model, api, started, build.files)


async def test_in_a_sandbox(gateway, model, api):
    repository(gateway.workspace)
    confine(gateway)
    await gateway.start()
    started = (await api.post("/api/v1/sessions")).json
    await give_review_and_undo(model, api, started, gateway.workspace)


async def give_review_and_undo(model, api, started, folder):
    session = f"/api/v1/sessions/{started['id']}"
    upload = (await api.request("POST", f"{session}/files?name=new.py", data=b"x = 1\n")).json
    model.script("cue-given", Say("Got it."))
    await api.post(f"{session}/messages", {"text": "cue-given", "files": [upload["id"]]})
    path = model.calls_for("cue-given")[0].text.partition("[Attached file: ")[2].partition("]")[0]
    send = Tool("mcp__gateway__reply", {"files": ["app.py"]})
    model.script("cue-copy", bash(f"cp {path} app.py"), send, Say("Copied."))

    [sent] = (await api.post(f"{session}/messages", {"text": "cue-copy"})).json["files"]

    assert (await api.get(sent["url"])).text == "x = 1\n"
    [turn] = (await api.get(f"{session}/turns")).json
    assert "+x = 1" in (await api.get(f"{session}/diff?turn=last")).json["files"][0]["patch"]
    preview = (await api.post(f"{session}/undo", {"turn": turn["id"]})).json
    await api.post(f"{session}/undo/{preview['token']}")
    assert (folder / "app.py").read_text() == "text\n"
