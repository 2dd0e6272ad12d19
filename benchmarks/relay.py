"""The least that a gateway could be, as the floor for a turn: `relay.py BOT_URL FOLDER AGENT...`.

It carries text between one Telegram bot and one Claude Code, and knows nothing else. Like the
gateway it commits four times a turn, on a thread, and a second process spools the agent's output.
"""

import asyncio
import json
import os
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import aiohttp


def host(folder, *agent):
    """The agent reads this process's stdin. Its output goes to the spool, and then on."""
    with (
        subprocess.Popen(agent, stdout=subprocess.PIPE) as child,
        Path(folder, "spool").open("ab", buffering=0) as spool,
    ):
        while data := os.read(child.stdout.fileno(), 2**16):
            spool.write(data)
            os.write(sys.stdout.fileno(), data)


async def relay(url, folder, *agent):
    db = sqlite3.connect(Path(folder, "relay.db"), isolation_level=None, check_same_thread=False)
    db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; CREATE TABLE log (x)")
    thread, pipe = ThreadPoolExecutor(1), asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        sys.executable, __file__, "host", folder, *agent, stdin=pipe, stdout=pipe, limit=2**24
    )

    async def commit(text):
        insert = "INSERT INTO log VALUES (?)"
        await asyncio.get_running_loop().run_in_executor(thread, db.execute, insert, [text])

    async def call(method, **arguments):
        async with http.post(f"{url}/{method}", json=arguments) as response:
            return (await response.json())["result"]

    async def turn(message):
        line = json.dumps({"type": "user", "message": {"role": "user", "content": message["text"]}})
        await commit(line)
        process.stdin.write(line.encode() + b"\n")
        while (event := json.loads(await process.stdout.readline()))["type"] != "result":
            pass
        await commit(event["result"])
        await call("sendMessage", chat_id=message["chat"]["id"], text=event["result"])
        await commit("sent")

    async with aiohttp.ClientSession() as http, asyncio.TaskGroup() as turns:
        offset = 0
        while True:
            for update in await call("getUpdates", offset=offset, timeout=30):
                await commit(json.dumps(update))
                turns.create_task(turn(update["message"]))
                offset = update["update_id"] + 1


if __name__ == "__main__":
    host(*sys.argv[2:]) if sys.argv[1] == "host" else asyncio.run(relay(*sys.argv[1:]))
