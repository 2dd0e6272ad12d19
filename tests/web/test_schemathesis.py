"""Requests made up from the OpenAPI document, sound and unsound, against a scratch gateway."""

import asyncio
from collections import defaultdict

import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode

from tests.web.client import ADMIN_KEY, MESSAGES

# Any other POST may install software or run a program, so a new one stays out until it is listed.
HARMLESS_POSTS = {
    "approvals.answer",
    "messages.post",
    "outbox.retry",
    "reload",
    "schedules.create",
    "services.stop",
    "sessions.files.post",
    "sessions.messages.post",
    "sessions.start",
    "sessions.stop",
    "tasks.stop",
    "undo.preview",
    "undo.restore",
}
LEFT_OUT = {"events", "updates.check"}  # One never ends, and the other runs package managers.


def fuzz(document, url, real):
    """The status codes that each operation gave."""
    schema = schemathesis.openapi.from_dict(document)
    schema.validate()
    statuses = defaultdict(set)
    with requests.Session() as session:
        session.trust_env = False
        for operation in (result.ok() for result in schema.get_all_operations()):
            name = operation.definition.raw["operationId"]
            harmless = operation.method.upper() != "POST" or name in HARMLESS_POSTS
            if harmless and name not in LEFT_OUT:
                for mode in GenerationMode:
                    statuses[name] |= try_out(operation, mode, session, url, real)
    return statuses


def try_out(operation, mode, session, url, real):
    statuses = set()
    takes_input = operation.definition.raw.keys() & {"requestBody"} or any(
        operation.definition.raw.get("parameters", ())
    )
    if mode is GenerationMode.NEGATIVE and not takes_input:
        return statuses

    @settings(
        max_examples=12,
        deadline=None,
        database=None,
        derandomize=True,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(operation.as_strategy(generation_mode=mode), st.booleans())
    def attempt(case, made_up):
        if case.path_parameters and not made_up and case.method != "DELETE":
            case.path_parameters |= {k: v for k, v in real.items() if k in case.path_parameters}
        if case.method == "POST" and "/messages" in case.path and isinstance(case.body, dict):
            case.body |= {"wait": 0}
            if "/agents/" in case.path:
                case.body |= {"chat": "default"}  # Each further chat would be a process.
        headers = {"Authorization": f"Bearer {ADMIN_KEY}"}
        response = case.call(base_url=url, session=session, headers=headers, timeout=60)
        assert response.status_code < 500, response.text
        statuses.add(response.status_code)

    attempt()
    return statuses


async def test_no_made_up_request_gets_a_server_error(gateway, api):
    gateway.config["http"]["requests_per_minute"] = 10**6
    await gateway.start()
    message = (await api.post(MESSAGES, {"text": "hello"})).json
    real = {name: message[name] for name in ("agent", "id", "session")}
    document = (await api.get("/api/v1/openapi.json")).json

    statuses = await asyncio.to_thread(fuzz, document, f"http://127.0.0.1:{api.port}", real)

    assert {200, 400, 404} <= statuses["sessions.history"]
    assert {202, 400, 404} <= statuses["messages.post"]
    assert "Traceback" not in gateway.log
