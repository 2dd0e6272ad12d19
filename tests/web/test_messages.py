"""Messages over HTTP, to the real agent."""

import asyncio
from dataclasses import replace

from prometheus_client.parser import text_string_to_metric_families

from gateway.testing import Fail, Say, Stall, Tool
from tests.web.client import ADMIN_KEY, LIMITED_KEY, MESSAGES

LONG = " ".join(f"word{number}" for number in range(900))


async def test_a_message_is_answered_once_however_often_it_is_sent(gateway, model, serve):
    model.script("cue-hello", Say("Hello there."))
    api = await serve()
    body, once = {"text": "cue-hello", "chat": 7}, {"Idempotency-Key": "first"}

    twins = await asyncio.gather(*(api.post(MESSAGES, body, headers=once) for _ in range(3)))

    first = twins[0]
    assert (first.status, first.json["text"], first.json["chat"]) == (200, "Hello there.", "7")
    assert [twin.json for twin in twins] == [first.json] * 3
    assert (await api.get(first.headers["Location"])).json == first.json
    assert len(model.calls_for("cue-hello")) == 1
    for other in ({"text": "something else"}, {"chat": "8"}):
        assert (await api.post(MESSAGES, body | other, headers=once)).status == 422

    session = f"/api/v1/sessions/{first.json['session']}"
    history = (await api.get(f"{session}/history")).json
    assert [entry["text"] for entry in history] == ["cue-hello", "Hello there."]
    assert (await api.request("DELETE", session)).status == 200
    assert (await api.get(session)).status == 404
    assert (await api.post(MESSAGES, body, headers=once)).status == 410


async def test_a_stream_resumes_across_a_crash_with_nothing_lost_or_doubled(gateway, model, api):
    go_on = asyncio.Event()
    model.script("cue-long", Say(LONG, chunks=2, hold=go_on))
    await gateway.start()
    body, once = {"text": "cue-long"}, {"Idempotency-Key": "long"}

    async with api.stream(MESSAGES, body, once) as before:
        await before.next("delta")
        await gateway.kill()
        await before.end()
    assert 2000 < len(before.deltas()) < len(LONG)
    await gateway.start()
    async with api.stream(MESSAGES, body, once | {"Last-Event-ID": before.events[-1].id}) as after:
        await after.next("state", state="working")
        go_on.set()
        answer = await after.next("answer")
        await after.end()

    assert before.deltas() + after.deltas() == answer.data["text"] == LONG
    assert after.events[-1] is answer
    assert len(model.calls_for("cue-long")) == 1
    again = {"Accept": "text/event-stream", "Last-Event-ID": answer.id}
    assert (await api.get(f"{MESSAGES}/{answer.data['id']}", headers=again)).status == 204
    unkeyed = {"Last-Event-ID": before.events[-1].id}
    assert (await api.post(MESSAGES, body, headers=unkeyed)).status == 400


async def test_a_limited_key_answers_its_own_approvals_and_sees_no_others(
    gateway, model, serve, chat
):
    gateway.config["agents"]["other"] = dict(gateway.agent)
    gateway.config["channels"]["test"]["agent"] = "main"
    gateway.config["http"]["keys"] = {"ci": {"key": LIMITED_KEY, "agents": ["main"]}}
    question = {
        "question": "Which colour?",
        "header": "Colour",
        "multiSelect": False,
        "options": [{"label": "Red", "description": "warm"}, {"label": "Blue", "description": ""}],
    }
    model.script("cue-foreign", Tool("Bash", {"command": "touch foreign"}))
    model.script(
        "cue-own",
        Tool("Bash", {"command": "touch own"}, text="Let me see."),
        Tool("AskUserQuestion", {"questions": [question]}),
        Say("Made it."),
    )
    api = await serve()
    limited = replace(api, key=LIMITED_KEY)
    chat.say("cue-foreign")
    others = "/api/v1/agents/other/messages"
    foreign, own = await asyncio.gather(
        api.post(others, {"text": "cue-foreign"}), limited.post(MESSAGES, {"text": "cue-own"})
    )
    await chat.offered("Allow")

    assert (own.status, own.json["state"], own.json["text"]) == (202, "asking", None)
    assert (await limited.get("/api/v1/approvals")).json == own.json["approvals"]
    listed = (await limited.get("/api/v1/sessions?limit=1")).json
    assert [session["id"] for session in listed] == [own.json["session"]]
    everybody = (await api.get("/api/v1/approvals")).json
    assert len(everybody) == 3
    for ask in [ask for ask in everybody if ask["session"] != own.json["session"]]:
        session = f"/api/v1/sessions/{ask['session']}"
        for method, path in [
            ("GET", session),
            ("GET", f"{session}/history"),
            ("GET", f"{session}/approvals/{ask['approval']}"),
            ("GET", f"{session}/transcript"),
            ("GET", f"{session}/turns"),
            ("GET", f"{session}/diff"),
            ("GET", f"{session}/files/{'0' * 16}"),
            ("GET", f"{session}/messages/{foreign.json['id']}"),
            ("POST", f"{session}/files?name=a"),
            ("POST", f"{session}/messages?text=hello"),
            ("POST", f"{session}/stop"),
            ("POST", f"{session}/tasks/any/stop"),
            ("POST", f"{session}/approvals/{ask['approval']}?choice=allow"),
            ("DELETE", session),
        ]:
            refusal = await limited.request(method, path)
            assert refusal.json == {"error": f"There is no session {ask['session']}."}
    assert (await limited.post(others, {"text": "hello"})).status == 403
    assert (await limited.get(f"{MESSAGES}/{foreign.json['id']}")).status == 404

    def answering(message):
        [ask] = message["approvals"]
        return f"/api/v1/sessions/{ask['session']}/approvals/{ask['approval']}"

    async with limited.stream(own.headers["Location"]) as stream:
        approval = answering((await stream.next("state", state="asking")).data)
        assert (await limited.post(approval, {"text": "yes"})).status == 400
        assert "Only an admin" in (await limited.post(approval, {"choice": "allow-always"})).text
        assert "touch own" in (await limited.get(approval)).json["text"]
        assert (await limited.get("/api/v1/rules")).status == 403
        assert (await limited.request("DELETE", "/api/v1/rules/1")).status == 403
        assert (await limited.post(approval, {"choice": "allow"})).status == 200
        assert (await limited.post(approval, {"choice": "allow"})).status == 404
        asked = (await stream.next("state", state="asking")).data
        assert asked["approvals"][0]["title"] == "Which colour?"
        assert (await limited.post(answering(asked), {"text": "Mauve"})).status == 200
        assert (await stream.next("answer")).data["text"] == "Made it."
    assert [file.name for file in gateway.workspace.iterdir()] == ["own"]
    assert "Mauve" in model.calls_for("cue-own")[-1].tool_results[0]
    history = await limited.get(f"/api/v1/sessions/{own.json['session']}/history")
    assert "Allowed by the key ci" in history.text


async def test_every_ending_has_its_status_and_is_counted(gateway, model, serve):
    gateway.config["limits"] = {"queue": 1}
    model.script("cue-stuck", Stall())
    model.script("cue-secret", Say(f"The key is {ADMIN_KEY}, I hear.", chunks=8, delay=0.05))
    model.script("cue-broken", Fail(400, "no such model"))
    api = await serve()

    stuck = await api.post(MESSAGES, {"text": "cue-stuck", "wait": 0})
    await model.wait_for("cue-stuck")
    queued = await api.post(MESSAGES, {"text": "cue-secret", "wait": 0})
    last, once = {"text": "cue-broken"}, {"Idempotency-Key": "last"}
    refused = await api.post(MESSAGES, last, headers=once)
    assert (stuck.status, queued.status, refused.status) == (202, 202, 429)

    async with api.stream(queued.headers["Location"]) as stream:
        session = (await stream.next("state", state="queued")).data["session"] or (
            (await gateway.session(channel="api"))["id"]
        )
        assert (await api.post(f"/api/v1/sessions/{session}/stop")).json == {"stopped": True}
        assert (await stream.next("answer")).data["text"] == "The key is (redacted), I hear."
    assert ADMIN_KEY[:6] not in stream.deltas()
    assert (await api.get(stuck.headers["Location"])).json["state"] == "interrupted"
    failed = await api.post(MESSAGES, last, headers=once)
    assert (failed.status, failed.json["state"]) == (502, "failed")
    assert "no such model" in failed.json["error"]

    figures = {
        (sample.name.removeprefix("gateway_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families((await api.get("/metrics")).text)
        for sample in family.samples
    }
    assert [figures["turns_total", end] for end in ("done", "interrupted", "failed")] == [1, 1, 1]
    assert figures["turn_seconds_count",] == 3
    assert figures["channel_healthy", "test"] == 1
    assert figures["delivery_failures_total", "test"] == figures["queued_messages",] == 0
    usage = (await api.get(f"/api/v1/sessions/{session}")).json["usage"]
    assert figures["tokens_total", "main", "output"] == usage["output_tokens"] > 0
    assert figures["cost_usd_total", "main"] == usage["cost_usd"]
    assert figures["session_memory_bytes", "main", session] > 2**20

    status = (await api.get("/api/v1/status")).json
    tree = {p["role"]: p for p in (await api.get("/api/v1/processes")).json if p["role"]}
    assert tree["gateway"]["pid"] == status["pid"]
    assert (tree["agent"]["parent"], tree["agent"]["session"]) == (status["host_pid"], session)
