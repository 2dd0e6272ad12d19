"""What a key began ends with that key."""

import asyncio
import sqlite3
from contextlib import closing
from dataclasses import replace

from gateway.testing import Say
from tests.web.client import LIMITED_KEY, MESSAGES


async def test_a_changed_keys_schedule_and_a_removed_keys_messages_end(gateway, api, chat, model):
    http = gateway.config["http"]
    http["keys"] = {"ci": {"key": LIMITED_KEY, "agents": ["main"]}}
    model.script("cue-long", Say("never", gate=asyncio.Event()))
    await gateway.start()
    schedule = {"to": f"test:{chat.id}", "prompt": "cue-scheduled", "at": "1h"}
    assert (await api.post("/api/v1/schedules", schedule)).status == 200
    limited, ids = replace(api, key=LIMITED_KEY), []
    for text in ("cue-long", "cue-held"):
        ids.append((await limited.post(MESSAGES, {"text": text, "wait": 0})).json["id"])
    await model.wait_for("cue-long")

    await gateway.kill()
    with closing(sqlite3.connect(gateway.state_dir / "gateway.db")) as db, db:
        db.execute("UPDATE schedules SET next_at = planned_at")
    http["keys"], http["admin_key"] = {}, "the-next-admin-key"
    await gateway.start()
    await chat.sees("The HTTP key that asked for it has been changed or removed")
    admin = replace(api, key=http["admin_key"])
    running, held = [(await admin.get(f"{MESSAGES}/{id}?wait=30")).json for id in ids]
    assert running["state"] == "interrupted" and "no longer allowed" in held["error"]
    assert not model.calls_for("cue-held") and not model.calls_for("cue-scheduled")
