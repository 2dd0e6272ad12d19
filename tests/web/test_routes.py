"""Who gets in, and what is refused."""

from dataclasses import replace

from tests.web.client import LIMITED_KEY, MESSAGES

STATUS = "/api/v1/status"


async def test_nothing_but_health_is_had_without_the_right_key(gateway, serve):
    gateway.config["http"]["keys"] = {"ci": {"key": LIMITED_KEY, "agents": ["main"]}}
    api = await serve()
    nobody, limited = replace(api, key=None), replace(api, key=LIMITED_KEY)

    def routes(document):
        return {(m.upper(), path) for path, methods in document["paths"].items() for m in methods}

    everything = routes((await api.get("/api/v1/openapi.json")).json) - {("GET", "/health")}
    permitted = routes((await limited.get("/api/v1/openapi.json")).json)
    assert {("GET", STATUS), ("GET", "/metrics"), ("GET", "/api/v1/history")} <= (
        everything - permitted
    )
    for method, path in everything:
        for stranger in (nobody, replace(api, key="a-wrong-key"), replace(api, key="ключ")):
            assert (await stranger.request(method, path)).status == 401, path
        if (method, path) not in permitted:
            assert (await limited.request(method, path)).status == 403, path
    assert (await nobody.get("/health")).json == {"status": "ok"}

    own = f"127.0.0.1:{api.port}"
    for status, headers in [
        (200, {"Origin": f"http://{own}"}),
        (200, {"Host": f"localhost:{api.port}"}),
        (200, {"Host": f"[::1]:{api.port}"}),
        (200, {"Origin": "https://behind-a-proxy.example", "Sec-Fetch-Site": "same-origin"}),
        (403, {"Origin": "https://elsewhere.example"}),
        (403, {"Origin": "null"}),
        (403, {"Sec-Fetch-Site": "same-site"}),
        (421, {"Host": f"rebound.example:{api.port}", "Sec-Fetch-Site": "same-origin"}),
        (421, {"Host": "127.0.0.1.rebound.example"}),
    ]:
        answer = await api.get(STATUS, headers=headers)
        assert answer.status == status, headers
        assert "Access-Control-Allow-Origin" not in answer.headers


async def test_bad_requests_are_told_what_is_wrong(model, serve):
    api = await serve()

    async def endless():
        for _ in range(20):
            yield b" " * 2**16

    for status, reason, method, path, options in [
        (400, "not JSON", "POST", MESSAGES, {"data": "{"}),
        (400, "not JSON", "POST", MESSAGES, {"data": b'{"text": "\xff"}'}),
        (400, "not JSON", "POST", MESSAGES, {"data": '{"text": "\\ud800"}'}),
        (400, "not JSON", "POST", MESSAGES, {"data": "[" * 100_000}),
        (400, "JSON object", "POST", MESSAGES, {"json": ["hello"]}),
        (400, "text: Field required", "POST", MESSAGES, {}),
        (400, "1 to 200,000", "POST", MESSAGES, {"json": {"text": "  "}}),
        (400, "200000", "POST", MESSAGES, {"json": {"text": "x" * 200_001}}),
        (400, "chat:", "POST", MESSAGES, {"json": {"text": "x", "chat": "../up"}}),
        (400, "txet:", "POST", MESSAGES, {"json": {"text": "x", "txet": "x"}}),
        (400, "agent: given twice", "POST", MESSAGES, {"json": {"text": "x", "agent": "other"}}),
        (400, "Idempotency", "POST", f"{MESSAGES}?text=x", {"headers": {"Idempotency-Key": "é"}}),
        (400, "limit:", "GET", "/api/v1/sessions?limit=0", {}),
        (404, "main", "POST", "/api/v1/agents/mian/messages", {"json": {"text": "x"}}),
        (404, "no message", "GET", f"{MESSAGES}/unknown", {}),
        (404, "no session", "GET", "/api/v1/sessions/0123456789", {}),
        (404, "not a session id", "GET", "/api/v1/sessions/a%2Fb%0A%FF", {}),
        (404, "no undelivered message", "DELETE", "/api/v1/outbox/5", {}),
        (404, "no such route", "POST", "/api/v1/stop", {}),
        (405, "takes GET", "DELETE", STATUS, {}),
        (413, "at most", "POST", MESSAGES, {"data": endless()}),
        (
            413,
            "at most",
            "POST",
            MESSAGES,
            {"data": endless(), "headers": {"Content-Length": str(20 * 2**16)}},
        ),
        (415, "compressed", "POST", MESSAGES, {"json": {"text": "x"}, "compress": True}),
    ]:
        answer = await api.request(method, path, **options)
        assert (answer.status, reason in answer.json["error"]) == (status, True), answer
    assert (await api.get(STATUS)).json["sessions"] == model.calls == []
