"""Voice notes, one at a time, each in a process that ends with it."""

import asyncio
import contextlib
import importlib.util
import json
import sys
from pathlib import Path

from gateway.api import Attachment, Extension, Gateway, UserError, extra_command, shorten
from gateway_voice.settings import VoiceSettings

INSTALL_HINT = f"run `{extra_command('voice')}`"
#: A little under the gateway's own timeout for a transcript, whose error names no cause.
TIMEOUT = 285.0
MAX_WAITING = 8

_WORKER = Path(__file__).with_name("worker.py")
_NO_TELEMETRY = {"HF_HUB_DISABLE_TELEMETRY": "1", "ORT_DISABLE_TELEMETRY": "1"}
_NO_PROGRESS = {"HF_HUB_DISABLE_PROGRESS_BARS": "1"}


def installed() -> bool:
    importlib.invalidate_caches()
    return importlib.util.find_spec("faster_whisper") is not None


class Transcriber(Extension):
    def __init__(self, gateway: Gateway, settings: VoiceSettings) -> None:
        self._gateway, self._settings = gateway, settings
        self._worker_lock = asyncio.Lock()
        self._waiting = 0

    async def transcribe(self, attachment: Attachment, file: Path) -> str:
        if not await asyncio.to_thread(installed):
            raise UserError(f"voice notes need the voice extra. To add it, {INSTALL_HINT}.")
        if self._waiting >= MAX_WAITING:
            raise UserError(f"{MAX_WAITING} voice notes are waiting already. Send it again later.")
        self._waiting += 1
        try:
            async with asyncio.timeout(TIMEOUT), self._worker_lock:
                return await self._run_worker(file)
        except TimeoutError:
            raise UserError(
                f"it was not transcribed within {TIMEOUT:g} s. The speech model may be too large "
                "for this machine, or too slow to download."
            ) from None
        finally:
            self._waiting -= 1

    async def _run_worker(self, file: Path) -> str:
        job = {"file": str(file), **self._settings.model_dump(exclude={"enabled"})}
        worker = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", _WORKER),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            env={**self._gateway.environment(None), **_NO_TELEMETRY, **_NO_PROGRESS},
            start_new_session=True,  # Ctrl-C is for the gateway, which keeps the note for later.
        )
        assert worker.stdin and worker.stdout and worker.stderr
        try:
            worker.stdin.write(json.dumps(job).encode() + b"\n")
            output, errors = await asyncio.gather(worker.stdout.read(), worker.stderr.read())
            await worker.wait()
        finally:
            worker.stdin.close()
            with contextlib.suppress(ProcessLookupError):
                worker.kill()
            await worker.wait()
        with contextlib.suppress(ValueError):
            match json.loads(output):
                case {"text": str(text)}:
                    return text
                case {"error": str(reason)}:
                    raise UserError(reason)
        last_line = errors.decode(errors="replace").strip().rpartition("\n")[2]
        cause = shorten(last_line, 300) or f"exit code {worker.returncode}"
        raise UserError(f"the speech model failed ({cause}).")
