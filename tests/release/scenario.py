"""Has a release do some of everything, kills it in the middle, and freezes what it leaves."""

import asyncio
import contextlib
import os
import shutil
import signal
import tarfile
import time

from gateway.api import Heartbeat
from gateway.testing import Say, Tool, eventually
from tests import agents
from tests.release import files, replay
from tests.release.installation import delivered, equip, host_client, link
from tests.release.replay import UNREAD, WAITING
from tests.support.discord_api import DiscordAPI

CHATS = ("1", *UNREAD, *WAITING, "service")

_QUESTIONS = [
    {
        "question": f"Which {what}?",
        "header": what,
        "multiSelect": False,
        "options": [{"label": label, "description": f"The {label} one"} for label in labels],
    }
    for what, labels in (("size", ("small", "large")), ("colour", ("green", "red")))
]
_REMINDER = {"prompt": "water the plants", "cron": "0 9 1 1 *"}
_NOT_DATA = ("*.lock", "lock", "*.sock", "*-wal", "*-shm", "token", "claims/*", "typing/*/*")
_LOGS = ("logs/*", "host.log")


class Scenario:
    def __init__(self, gateway):
        self.gateway, self.model = gateway, gateway.model
        self.chats = {name: gateway.chat(name) for name in CHATS}
        self.gateway_gone, self.frozen = asyncio.Event(), asyncio.Event()
        #: What the tests need to know of this run.
        self.notes = {"buttons": {}, "views": []}

    async def run(self, folder):
        await self.start()
        await self.store_data()
        await self.fill_the_outbox()
        await self.fill_the_inbox()
        await self.begin_work()
        await self.kill()
        states = files.live_states(self.gateway.state_dir)
        backup = await self.freeze(folder / "files", states)
        continued = await self.finish_work(states)
        return {"notes.json": self.notes, "backup.json": backup, "agents.json": continued}

    async def start(self):
        gateway = self.gateway
        base, env = dict(gateway.agent), dict(gateway.env)
        for name, use in (("codex", agents.use_codex), ("acp", agents.use_opencode)):
            use(gateway)
            program, *arguments = gateway.agent["command"]
            command = [link(gateway, name, program), *arguments]
            gateway.config["agents"][name] = gateway.agent | {"command": command}
            env |= gateway.env
        gateway.agent |= base
        gateway.env = env | {"TMPDIR": str(gateway.home)}
        equip(gateway)
        gateway.config["agents"] |= {
            "pty": base | {"backend": "pty", "command": ["sh"], "env": {"PS1": "> "}},
            "later": base | {"command": [str(gateway.root / "bin" / "later")]},
            "sample": {"backend": "sample", "workspace": base["workspace"]},
        }
        gateway.config["plugins"] |= {"retrieval_log": {"stale_after": 0.001}}
        for channel in gateway.config["channels"].values():
            channel["agent"] = "main"
        (gateway.home / "hold").touch()
        async with DiscordAPI() as discord:
            settings = {"api_url": discord.url, "gateway_url": discord.gateway_url, "agent": "main"}
            settings |= {"token": discord.token, "allow_users": [discord.user_id]}
            gateway.config["channels"]["discord"] = settings
            await gateway.start()
            message = discord.user_says(discord.dm(), "/status")
            await self.stored("facts", f"key = 'cursor:{discord.dm()}'")
            await self.stored("outbox", "channel = 'discord' AND state = 'sent'")
            self.notes["discord"] = {"chat": str(discord.dm()), "read": str(message.id)}
            del gateway.config["channels"]["discord"]
            gateway.save()
            await gateway.call("reload")
        started = (await gateway.call("status"))["started_at"]
        self.chats["1"].say("/restart")

        async def restarted():
            with contextlib.suppress(OSError):
                return (await gateway.call("status"))["started_at"] != started

        await eventually(restarted, "the restart")

    async def store_data(self):
        gateway, chat = self.gateway, self.chats["1"]
        await gateway.call("sample.keep", text="a value")
        for name, corpus in (("deploys", "personal"), ("unused", "personal"), ("team", "shared")):
            text = f"About {name}: every Tuesday."
            await gateway.call("memory.write", agent="main", name=name, corpus=corpus, text=text)
        search = Tool("mcp__gateway__memory_search", {"query": "deploys"})
        self.model.script("the marmalade", search, Say("It is noted."))
        chat.say("remember the marmalade")
        await chat.sees("It is noted.")
        session = (await gateway.session(chat="1", state="idle"))["id"]
        await gateway.call("retrievals.cleanup")
        await gateway.call("memory.write", agent="main", name="deploys", text="Deploy on Fridays.")
        for command in ("/rename Café plans", "/pin", "/model sonnet", "/mode accept-edits"):
            chat.say(command)
        await chat.sees("accept-edits")
        await gateway.call("sample.say", chat="plans", text="/schedule cron 0 7 1 1 * tidy up")
        await self.stored("schedules", "owner NOT NULL")
        await gateway.call("schedules.create", to="test:1", prompt="look", at="9d", heartbeat=True)

        group = gateway.chat(group="group")
        group.say("/mode plan")
        await group.sees("plan")
        for guest in ("admitted", "stranger"):
            gateway.chat(guest).say("hello")
            gateway.config["channels"]["test"]["allow_users"].remove(guest)
            await self.stored("pairings", f"user = '{guest}'")
        await gateway.call("pair.admit", code=(await gateway.call("pair.list"))[0]["code"])
        await self.start_services()
        await self.note_views(
            ("sessions.history", {"session": session}),
            ("sessions.search", {"query": "marmalade"}),
            ("pair.list", {}),
            ("schedules.list", {"to": "test:1"}),
            ("schedules.list", {"to": "sample:plans"}),
            ("memory.get", {"agent": "main", "name": "team"}),
            ("retrievals.list", {}),
            ("sample.kept", {}),
        )
        self.notes["session"] = await gateway.call("sessions.get", session=session)

    async def start_services(self):
        gateway, chat = self.gateway, self.chats["service"]
        job = {"program": "sh", "args": ["-c", "until [ -e go ]; do sleep 0.1; done; exit 3"]}
        self.model.script(
            "cue-service",
            Tool("mcp__gateway__service", {"op": "start", "name": "job", **job}),
            Tool("mcp__gateway__browser", {"op": "start"}),  # With no Playwright, it fails.
            Say("answer-service"),
        )
        chat.say("cue-service")
        while not any("answer-service" in message.text for message in chat.messages):
            card = await chat.until(
                lambda: [m for m in chat.messages if "Allow" in m.buttons or "answer-" in m.text],
                "a card or the answer",
            )
            if "Allow" in card[0].buttons:
                await chat.press(card[0], "Allow")
                await chat.until(lambda: not card[0].buttons, "the card to close")  # noqa: B023
        folder, env = str(gateway.workspace), {"PATH": "/usr/bin:/bin"}
        async with host_client(gateway) as host:
            for name, script, more in (
                ("ended", "echo up $COLOUR; exit 4", {}),
                ("web", "echo up; [ -e go ] || sleep 600", {"detached": True, "restart": "always"}),
            ):
                spec = {"name": name, "program": "sh", "args": ["-c", script], "cwd": folder}
                spec |= {"env": {"COLOUR": "green"}, "ready": {"log": "up"}, "pty": False} | more
                await host("service.start", workspace=folder, spec=spec, environment=env, key=name)
            await host("service.wait", name="ended")
            self.notes["service"] = await host("service.describe", name="ended")

    async def fill_the_outbox(self):
        gateway = self.gateway
        await gateway.call("send", to="sample:failed", text="once refused", notice=True)
        await self.stored("outbox", "state = 'failed'")
        await gateway.call("sample.offer", chat="half-sent", text="first | stuck second | third")
        await self.stored("outbox", "sent = 1 AND parts NOT NULL AND attempts")

        self.model.script("cue-card", Tool("Bash", {"command": "touch card"}), Say("unreached"))
        await gateway.call("sample.say", chat="amended", text="cue-card")
        self.notes["card"] = (await delivered(gateway, "amended", "for session"))["id"]
        await gateway.call("send", to="sample:amended", text="stuck notice", notice=True)
        await gateway.call("sample.say", chat="amended", text="/stop")
        await self.stored("outbox", "state = 'pending' AND letter LIKE '%amends%'")
        await gateway.session(chat="amended", state="idle")

    async def fill_the_inbox(self):
        gateway = self.gateway
        late = {"sent_at": time.time() - 7200}
        await gateway.call("sample.say", chat="parked", text="cue-parked", fields=late)
        self.notes["buttons"]["parked"] = (await delivered(gateway, "parked", "Run it"))["buttons"]

        await gateway.call("sample.say", chat="deferred", text="/agent later")
        await delivered(gateway, "deferred", "later")
        since = {"since": time.time()}
        await gateway.call("sample.prompt", chat="deferred", text="the early news", fields=since)
        await delivered(gateway, "deferred", "could not start")

    async def begin_work(self):
        gateway, model, chats = self.gateway, self.model, self.chats
        for name, chat in chats.items():
            if (agent := name.partition("-")[2]) in ("codex", "acp", "pty"):
                chat.say(f"/agent {agent}")
                await chat.sees(agent)
        for name in UNREAD[:-1]:
            model.script(f"cue-{name}", Say(f"answer-{name}", gate=self.gateway_gone))
            chats[name].say(f"cue-{name}")
            await model.wait_for(f"cue-{name}", timeout=120)

        model.script("background-task", Say("found-it", gate=self.frozen))
        model.on_notification("found-it", Say("the report"))
        sub_agent = Tool("Agent", {"description": "the audit", "prompt": "background-task"})
        server = Tool("exec_command", {"cmd": "sleep 600", "yield_time_ms": 250})
        for name, step in (("approval-claude", sub_agent), ("approval-codex", server)):
            model.script("cue-task", step, Say("task-begun"))
            chats[name].say("cue-task")
            if name == "approval-codex":
                await chats[name].press(await chats[name].offered("Allow"), "Allow for session")
            await chats[name].sees("task-begun")
        for name, label, step in (
            ("approval-claude", "Allow", Tool("Bash", {"command": "touch one"})),
            ("approval-codex", "Allow", agents.codex_shell("touch two")),
            ("approval-acp", "Allow", agents.opencode_shell("touch three")),
            ("own-tool", "Allow", Tool("mcp__gateway__schedule_create", _REMINDER)),
            ("question", "small", Tool("AskUserQuestion", {"questions": _QUESTIONS})),
        ):
            model.script(f"cue-{name}", step, Say(f"answer-{name}"))
            chats[name].say(f"cue-{name}")
            card = await chats[name].offered(label)
            if name == "question":
                await chats[name].press(card, label)
                card = await chats[name].offered("green")
            self.notes["buttons"][name] = card.buttons

        model.script("cue-warm", Say("warm"))
        chats["owed"].say("cue-warm")
        await gateway.session(chat="owed", state="idle")
        model.script("cue-endless", Say("unreached", gate=asyncio.Event()))
        await gateway.call("sample.say", chat="held", text="cue-endless")
        await gateway.call("sample.say", chat="held", text="/queue cue-held")
        await self.stored("session_states", "state LIKE '%cue-held%' AND state LIKE '%started\"%'")
        self.notes["progress"] = (await delivered(gateway, "held", "Working"))["id"]

    async def kill(self):
        """Everything here has a time limit, so it comes last."""
        gateway, chats = self.gateway, self.chats
        chats["unread-pty"].say("until [ -e go ]; do printf .; sleep 0.3; done; echo answer-$?pty")
        await self.stored("session_states", "state LIKE '%\"typed\":2%'")
        await gateway.call("sample.say", chat="new", text="/wait the message")
        await gateway.call("sample.say", chat="new", text="cue-new", fields={"rich": True})
        await gateway.call("sample.prompt", chat="new", text="cue-prompt")
        await gateway.call("sample.press", chat="new", text="/wait the press")
        await gateway.call("sample.say", chat="update", text="/update sample")
        await self.stored("facts", "owner = 'updates owed'")

        host = (await gateway.call("status"))["host_pid"]
        self.model.script("cue-owed", Say("answer-owed", gate=self.frozen))
        os.kill(host, signal.SIGSTOP)
        try:
            chats["owed"].say("cue-owed")
            await self.stored("writes", "CAST(line AS TEXT) LIKE '%cue-owed%'")
            await gateway.kill()
        finally:
            os.kill(host, signal.SIGCONT)
        self.notes["stopped_at"] = time.time()

    async def freeze(self, folder, states):
        gateway = self.gateway
        self.gateway_gone.set()
        (gateway.workspace / "go").touch()
        for name in UNREAD:
            await self.turn_ended(states[name])
        async with host_client(gateway) as host:
            assert (await host("service.completions", timeout=30))["completions"]
            argv = ["sh", "-c", "echo some output; echo an error >&2; exit 5"]
            await host("spawn", launch="ended", argv=argv, cwd="/", env={"PATH": "/usr/bin:/bin"})
            await eventually(lambda: self.has_exited(host), "the launch to end")
            self.notes["launch"] = await host("read", launch="ended", offset=0)

        shutil.rmtree(folder, ignore_errors=True)
        last_good = gateway.home / ".local" / "state" / "gateway"
        for file in (gateway.config_path, *last_good.rglob("*"), *gateway.state_dir.rglob("*")):
            if file.is_file() and not any(map(file.match, _NOT_DATA + _LOGS)):
                files.freeze_file(gateway, file, folder)
        self.trim_spools(folder, states)
        self.notes["modified"] = {
            str(note.relative_to(gateway.root)): note.stat().st_mtime_ns
            for note in gateway.state_dir.glob("memory/*/*.md")
        }
        return await self.backup(folder)

    async def has_exited(self, host):
        return (await host("read", launch="ended", offset=0))["exit"]

    def trim_spools(self, folder, states):
        """What the gateway has read is cut off, as the host itself does with a longer spool."""
        for name, state in states.items():
            spool = folder / self.spool(state).relative_to(self.gateway.root)
            spool.unlink()
            lines = () if name in WAITING else self.unread(state)
            unread = files.frozen(self.gateway, "".join(f"{line}\n" for line in lines))
            spool.with_name(f"{state['process']['offset']:016}.out").write_text(unread)

    async def backup(self, folder):
        gateway, members = self.gateway, []
        (await gateway.cli("backup", "--json", str(gateway.home / "backup.tar.gz"))).json()
        with tarfile.open(gateway.home / "backup.tar.gz") as tar:
            for member in tar:
                entry = {"name": member.name, "mode": member.mode, "mtime": member.mtime}
                data = tar.extractfile(member).read()
                if not member.name.startswith("state/"):
                    entry["text"] = data.decode()
                elif member.name.endswith(".db"):
                    (copy := gateway.home / "member.db").write_bytes(data)
                    dump = files.frozen(gateway, files.sql_dump(copy))
                    assert dump == (folder / f"{member.name}.sql").read_bytes().decode()
                else:
                    assert data == (folder / member.name).read_bytes()
                members.append(entry)
        return members

    async def finish_work(self, states):
        """Let the release carry on, to learn what each agent says next."""
        await self.gateway.start()
        for name, buttons in self.notes["buttons"].items():
            if name in WAITING:
                label = next(iter(buttons))
                await self.chats[name].press(await self.chats[name].offered(label), label)
                await self.chats[name].sees(f"answer-{name}")
        self.frozen.set()
        await self.chats["owed"].sees("answer-owed")
        await self.chats["approval-claude"].sees("the report")
        continued = {}
        for name in (*WAITING, *UNREAD):
            await eventually(lambda name=name: self.at_rest(name), f"{name} to come to rest")
            state, lines = states[name], self.unread(states[name])
            continued[name] = {
                "lines": lines,
                "outcome": replay.carry_on(replay.restored(state), state, lines),
            }
        async with host_client(self.gateway) as host:
            await host("service.stop", name="web")
        return continued

    async def at_rest(self, name):
        sessions = (await self.gateway.call("status"))["sessions"]
        return any(s["chat"] == name and s["state"] in ("idle", "waiting") for s in sessions)

    async def note_views(self, *requests):
        for operation, params in requests:
            result = await self.gateway.call(operation, **params)
            assert result, operation
            self.notes["views"].append({"operation": operation, "params": params, "result": result})

    async def stored(self, table, condition):
        query = f"SELECT 1 FROM {table} WHERE {condition}"
        await eventually(lambda: files.query(self.gateway.state_dir, query), query)

    def spool(self, state):
        for record in self.gateway.state_dir.glob("host/launches/*/record.jsonl"):
            if state["process"]["launch"] in record.read_text():
                [segment] = record.parent.glob("*.out")
                return segment
        raise LookupError(state["process"]["launch"])

    def unread(self, state):
        """The agent's lines since this state, less its menus and what its codec ignores."""
        codec, lines = replay.restored(state), []
        for answer in replay.answers(state):
            list(codec.encode(answer))
        for line in self.spool(state).read_bytes()[state["process"]["offset"] :].split(b"\n")[:-1]:
            before = codec.snapshot()
            events = [event for event in codec.decode(line) if not isinstance(event, Heartbeat)]
            if (events or codec.snapshot() != before) and b"available_commands_update" not in line:
                lines.append(line.decode().replace("/tmp/cc-socks", "/SCRATCH/cc-socks"))
        return lines

    async def turn_ended(self, state):
        def ended():
            events = replay.carry_on(replay.restored(state), state, self.unread(state))["events"]
            return any("answer-" in event.get("TurnEnded", {}).get("text", "") for event in events)

        await eventually(ended, "a turn to end")
