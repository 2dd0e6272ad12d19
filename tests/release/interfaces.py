"""The public names that only a running gateway shows, as facts like those of `names`."""

import asyncio
import json
import re

import aiohttp

from gateway.testing import Installation, ModelAPI, Say, Tool, eventually
from tests.release.installation import equip, host_client
from tests.release.names import schema_facts
from tests.support.ports import free_port

KEY = "k" * 40
#: Each list has an entry by then. The commands of a row run in order, and the rows side by side.
COMMANDS = (
    ("status", "sessions", "sessions history SESSION", "sessions search cue", "sessions journal"),
    ("plugins", "agents", "config check", "logs -n 1", "report week", "reload --dry-run"),
    ("pair", "outbox", "outbox retry", "send --to test:2 --wait hello", "backup BACKUP"),
    ("memory list", "memory search Tuesday", "memory show note", "retrievals list"),
    ("schedules create --to test:1 --at 9d look", "schedules list", "doctor"),
    ("services start web -- cat", "services describe web", "services list", "services logs web"),
)


def keys(name, value):
    """The keys in some JSON data, at every depth."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{name}.{key}"
            yield from keys(f"{name}.{key}", inner)
    elif isinstance(value, list):
        for inner in value:
            yield from keys(f"{name}[]", inner)


async def offered():
    async with ModelAPI("unscripted") as model, Installation(model) as gateway:
        url, session = await busy(gateway)
        things = await gateway.call("sample.offered")
        schemas = {tool["name"]: tool["input_schema"] for tool in model.calls[0].body["tools"]}
        found = {
            "chat-commands": [f"/{name} exists" for name in things["Command"]]
            + [
                f"/{name} is for everyone" for name, admin in things["Command"].items() if not admin
            ],
            "tools": described({n: s for n, s in schemas.items() if n.startswith("mcp__gateway")}),
            "operations": described(things["Operation"]),
            "http": [fact async for fact in routes(url, session)],
            "metrics": metrics(await get(f"{url}/metrics")),
            "command-line-json": await command_output(gateway, session),
            "host": [fact async for fact in host_operations(gateway)],
        }
        return {surface: set(facts) for surface, facts in found.items()}


async def busy(gateway):
    """Start it, and leave a session with a background task and an open approval."""
    model, chat = gateway.model, gateway.chat()
    port = free_port()
    gateway.config["http"] = {"port": port, "admin_key": KEY}
    gateway.chat("2")
    equip(gateway)
    (gateway.home / "hold").touch()
    await gateway.start()
    await gateway.call("memory.write", name="note", text="Every Tuesday.")
    model.script("background-task", Say("unreached", gate=asyncio.Event()))
    model.script(
        "cue-task",
        Tool("mcp__gateway__memory_search", {"query": "Tuesday"}),
        Tool("Agent", {"description": "the audit", "prompt": "background-task"}),
        Say("sent off"),
    )
    model.script("cue-ask", Tool("Bash", {"command": "touch one"}))
    chat.say("cue-task")
    await chat.sees("sent off")
    chat.say("cue-ask")
    await chat.offered("Allow")
    await gateway.call("send", to="sample:1", text="stuck", notice=True)
    gateway.chat("stranger").say("hello")
    await eventually(lambda: gateway.call("pair.list"), "a request to pair")
    return f"http://127.0.0.1:{port}", (await gateway.session(state="asking"))["id"]


def described(schemas):
    return [fact for name, schema in schemas.items() for fact in schema_facts(name, schema)]


async def get(url):
    async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {KEY}"}) as client:
        response = await client.get(url)
        assert response.status == 200, url
        return await response.text()


async def routes(url, session):
    description = json.loads(await get(f"{url}/api/v1/openapi.json"))
    for path, methods in description["paths"].items():
        for method, route in methods.items():
            name = f"{method.upper()} {path}"
            yield f"{name} exists"
            for parameter in route.get("parameters", ()):
                yield f"{name} takes {parameter['name']}"
                if parameter.get("required"):
                    yield f"{name} requires {parameter['name']}"
            for content in route.get("requestBody", {}).get("content", {}).values():
                definitions = description.get("components", {}).get("schemas")
                for fact in schema_facts(f"{name} body", content["schema"], definitions):
                    yield fact
    for path in (
        *("status", "sessions", "sessions/{session}", "sessions/{session}/history", "approvals"),
        *("tasks", "usage", "processes", "outbox", "history?query=cue"),
    ):
        reply = json.loads(await get(f"{url}/api/v1/{path.format(session=session)}"))
        for key in keys(f"GET /api/v1/{path.partition('?')[0]} gives ", reply):
            yield key
    assert "<html" in await get(f"{url}/")
    yield "GET / exists"


def metrics(text):
    yield from (f"{name} is a {kind}" for name, kind in re.findall(r"# TYPE (\S+) (\S+)", text))
    for name, labels in re.findall(r"(?m)^(\w+)\{(.*)\}", text):
        yield from (f"{name} has the label {label}" for label in re.findall(r'(\w+)="', labels))


async def command_output(gateway, session):
    values = {"SESSION": session, "BACKUP": str(gateway.home / "backup.tar.gz")}

    async def run(commands):
        facts = []
        for command in commands:
            options, dashes, program = command.partition(" -- ")
            words = f"{options} --json{dashes}{program}".split()
            result = await gateway.cli(*(values.get(word, word) for word in words))
            assert result.stdout, (command, result)
            facts += keys(f"gateway {command} gives ", json.loads(result.stdout))
        return facts

    return [fact for facts in await asyncio.gather(*map(run, COMMANDS)) for fact in facts]


async def host_operations(gateway):
    """One call of each, with every field that it takes. `shutdown` ends the host, so it is last."""
    folder, env = str(gateway.workspace), {"PATH": gateway.env["PATH"]}
    cat = {"argv": ["cat"], "cwd": folder, "env": env}
    web = {"workspace": "plugin:sample", "name": "web"}
    spec = {"name": "web", "program": "sh", "args": ["-c", "echo up; read word"], "cwd": folder}
    spec |= {"env": {"A": "b"}, "pty": True, "ready": {"log": "up"}, "restart": "no"}
    spec |= {"persist": True, "detached": False}
    launching = {"environment": env, "owner": {"any": "thing"}, "timeout": 30}
    excerpt = {"lines": 5, "head": True, "grep": "up", "cursor": 0, "follow": False, "raw": True}
    await gateway.kill()  # It would take the completion.
    async with host_client(gateway) as host:
        terminal = {"pid": (await host("spawn", launch="terminal", terminal=True, **cat))["pid"]}
        for op, body, fields in (
            ("hello", b"", {}),
            ("ping", b"", {}),
            ("spawn", b"", {"launch": "cat", "terminal": False, **cat}),
            ("write", b"a line\n", {"launch": "cat", "seq": 1}),
            ("read", b"", {"launch": "cat", "offset": 0, "trim": 0, "wait": 30}),
            ("launches", b"", {}),
            ("stop", b"", {"launch": "cat"}),
            ("forget", b"", {"launch": "cat"}),
            ("run", b"some input", {"timeout": 30, **cat}),
            ("terminal.write", b"typed", terminal),
            ("terminal.read", b"", {"offset": 0, "wait": 30, **terminal}),
            ("terminal.resize", b"", {"columns": 80, "rows": 24, **terminal}),
            ("service.start", b"", {"spec": spec, "key": "one", **web, **launching}),
            ("service.list", b"", {"workspace": web["workspace"]}),
            ("service.describe", b"", web),
            ("service.logs", b"", {"timeout": 30, **web, **excerpt}),
            ("service.restart", b"", {"key": "two", **web, **launching}),
            ("service.send", b"", {"text": "bye", "enter": True, "keys": [], "key": "3", **web}),
            ("service.wait", b"", {"until": "exit", "timeout": 30, **web}),
            ("service.completions", b"", {"timeout": 30}),
            ("service.acknowledge", b"", {"completion": "unknown"}),
            ("service.stop", b"", web),
            ("shutdown", b"", {}),
        ):
            reply = await host(op, body, **fields)
            assert "error" not in reply, (op, reply)
            yield f"{op} exists"
            if (echoed := reply.pop("body")) and op != "terminal.read":  # Echo comes in pieces.
                yield f"{op} gives the bytes {echoed!r}"
            for key in keys(f"{op} gives ", reply):
                yield key
