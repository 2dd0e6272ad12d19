"""A caller over HTTP answers for a child, and gets the parent's answer to its report."""

from dataclasses import replace

from gateway.testing import Say
from tests.support.delegation import Child, add_worker, delegate, start_unasked
from tests.support.scripts import bash
from tests.web.client import LIMITED_KEY


async def test_a_limited_key_and_a_child(gateway, model, api):
    add_worker(gateway)
    add_worker(gateway, "other")
    start_unasked(gateway)
    gateway.config["http"]["keys"] = {
        "ci": {"key": LIMITED_KEY, "agents": ["main", "worker"]},
        "other": {"key": "key-for-the-worker", "agents": ["worker"]},
    }
    child = Child(model, "build", bash("touch built"))
    child.gate.set()
    model.script("cue-build", delegate(agent="other", task="x"), child.call, Say("Sent off."))
    await gateway.start()

    api = replace(api, key=LIMITED_KEY)
    first = await api.post("/api/v1/agents/main/messages", {"text": "cue-build"})
    assert "may not use the agent other" in model.calls_for("cue-build")[1].tool_results[0]
    await gateway.session(agent="worker", state="asking")
    follow_ups = f"{first.headers['Location']}?follow_ups=true"
    [ask] = (await api.get(follow_ups)).json["approvals"]
    answer = f"/api/v1/sessions/{ask['session']}/approvals/{ask['approval']}"
    stranger = replace(api, key="key-for-the-worker")
    assert (await stranger.get("/api/v1/sessions")).json == []
    assert (await stranger.post(answer, {"choice": "allow"})).status == 404
    assert (await api.post(answer, {"choice": "allow"})).status == 200
    last = await api.get(f"{follow_ups}&wait=60")
    assert (last.json["follow_ups"], last.json["background"]) == ([child.report], False)
