"""Finding any session, and starting one in a project, over HTTP."""

from dataclasses import replace

from gateway.testing import Say
from tests.support.repositories import repository
from tests.support.scripts import bash, exchange, told
from tests.support.stored_sessions import store_sessions
from tests.web.client import LIMITED_KEY, MESSAGES

SESSIONS = "/api/v1/sessions"


async def test_every_session_is_found_by_words_project_person_machine_and_state(
    gateway, model, serve, chat
):
    model.script("cue-ask", bash("touch x"))
    api = await serve()
    chat.say("cue-ask")
    await chat.offered("Allow")
    store_sessions(gateway, 500)

    async def find(query):
        return (await api.get(f"{SESSIONS}/search?{query}")).json

    async def titles(query):
        return [session["title"] for session in (await find(query))["sessions"]]

    everything = await find("limit=2")
    assert [(s["title"], s["person"]) for s in everything["sessions"]] == [
        ("cue-ask", "1"),
        ("Task 499", "user-1"),
    ]
    assert everything["total"] == 501
    assert everything["projects"] == ["project-0", "project-1", "project-2", "work"]
    assert (everything["people"], everything["machines"]) == (
        ["1", "user-0", "user-1"],
        [".", "far"],
    )
    assert await titles("offset=500") == ["Task 0"]
    assert await titles("query=TASK 417") == ["Task 417"]
    [hit] = (await find("query=answer needle30x"))["sessions"]
    assert (hit["title"], hit["archived"]) == ("Task 30", True) and "needle30x" in hit["excerpt"]
    assert await titles(f"query={hit['id']}") == ["Task 30"]
    assert await titles('query="%25 OR (') == []
    assert await titles("state=asking") == ["cue-ask"]
    assert (await find("state=archived"))["total"] == 50
    narrow = "project=project-1&person=user-0&machine=far&state=stopped"
    assert await titles(f"{narrow}&limit=2") == ["Task 448", "Task 406"]


async def test_a_session_is_started_in_a_project_by_itself_or_in_a_chat(
    gateway, model, serve, chat
):
    shop = repository(gateway.root / "code" / "shop")
    gateway.agent["project_roots"] = [str(shop.parent)]
    gateway.config["http"]["keys"] = {"ci": {"key": LIMITED_KEY, "agents": ["main"]}}
    model.script("cue-new", Say("At your service."))
    api = await serve()
    [site] = (await api.get("/api/v1/projects")).json
    listed = [(project["name"], project["confirmed"]) for project in site["projects"]]
    assert listed == [("work", True), ("shop", False)]
    for body, cause in [
        ({"project": "shop"}, "has not been confirmed"),
        ({"project": "shoq"}, 'did you mean "shop"'),
        ({"agent": "nobody"}, "unknown agent"),
        ({"machine": "far"}, "runs on the gateway's own"),
        ({"chat": "test:77"}, "is no chat"),
    ]:
        assert cause in (await api.post(SESSIONS, body)).json["error"]

    body, once = {"project": "shop", "confirm": True, "worktree": True}, {"Idempotency-Key": "a"}
    alone = (await api.post(SESSIONS, body, headers=once)).json
    assert (await api.post(SESSIONS, body, headers=once)).json == alone
    assert (alone["channel"], alone["project"]) == ("api", "shop")
    answer = await api.post(f"{SESSIONS}/{alone['id']}/messages", {"text": "cue-new"})
    assert answer.json["text"] == "At your service."
    assert "/worktrees/shop-" in alone["workspace"]
    assert alone["workspace"] in str(model.calls_for("cue-new")[0].body)
    limited = replace(api, key=LIMITED_KEY)
    assert (await limited.get(SESSIONS)).json == []
    for path in (f"{SESSIONS}/{alone['id']}/diff", f"{MESSAGES}/{answer.json['id']}"):
        assert (await limited.get(path)).status == 404
    in_its_chat = {"text": "hello", "chat": alone["chat"].removeprefix("main.")}
    assert (await limited.post(MESSAGES, in_its_chat)).status == 400

    await exchange(model, chat)
    shared = (await api.post(SESSIONS, {"project": "shop", "chat": "test:1"})).json
    await chat.sees("begun by the operator", silent=True)
    assert (shared["current"], shared["workspace"]) == (True, str(shop))
    await told(chat, "/project", "Working in **shop**")
