"""Operations on the gateway as a whole."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from gateway.app.core import Core
from gateway.app.reloading import Reloader
from gateway.app.status import status
from gateway.base.markdown import escape, shorten
from gateway.contract.extension import Extension, NotFound, Operation, Params, UserError
from gateway.store import outbox, pairings

RowId = Annotated[int, Field(ge=1, le=2**53)]


@dataclass
class HttpState:
    url: str | None = None  #: Where the API is listening.
    error: str | None = None  #: Why that is not where the config says.


class Nothing(Params):
    pass


class Reload(Params):
    dry_run: bool = False


class Preview(Params):
    file: Path


class Pair(Params):
    code: str


class Revoke(Params):
    user: str
    channel: str | None = None


class Retry(Params):
    id: RowId | None = Field(None, description="Without it, every letter that is not yet sent.")


class OneLetter(Params):
    id: RowId


class GatewayOperations(Extension):
    def __init__(self, core: Core, reloader: Reloader, http: HttpState) -> None:
        self._core, self._reloader, self._http = core, reloader, http
        self.operations = [
            Operation("status", "The gateway's state", Nothing, self.status, ("GET", "/status")),
            Operation("reload", "Apply the config file", Reload, self.reload, ("POST", "/reload")),
            Operation("reload.preview", "What a draft would change", Preview, self.preview),
            Operation("restart", "Restart; agents work on", Nothing, self.restart),
            Operation("stop", "End everything", Nothing, self.stop),
            Operation("host.replace", "Replace the host now", Nothing, self.replace_host),
            Operation("pair.list", "Who is paired or waiting", Nothing, self.pairings),
            Operation("pair.admit", "Let a person in", Pair, self.pair),
            Operation("pair.revoke", "Shut a paired person out", Revoke, self.revoke),
            Operation(
                "outbox.list", "Undelivered letters", Nothing, self.letters, ("GET", "/outbox")
            ),
            Operation("outbox.retry", "Try again", Retry, self.retry, ("POST", "/outbox/retry")),
            Operation("outbox.drop", "Give up", OneLetter, self.drop, ("DELETE", "/outbox/{id}")),
        ]

    async def status(self, _: Nothing) -> dict[str, Any]:
        http = {"http_url": self._http.url, "http_error": self._http.error}
        return await status(self._core) | http

    async def reload(self, params: Reload) -> dict[str, Any]:
        report = await self._reloader.reload(dry_run=params.dry_run)
        if self._http.error and not params.dry_run:
            raise UserError(f"{self._http.error} Everything else has been applied.")
        return report

    async def preview(self, params: Preview) -> dict[str, Any]:
        return await self._reloader.preview(params.file)

    async def restart(self, _: Nothing) -> dict[str, Any]:
        self._core.end("restart")
        return {"started_at": self._core.started_at}

    async def stop(self, _: Nothing) -> dict[str, Any]:
        self._core.end("stop")
        return {}

    async def replace_host(self, _: Nothing) -> dict[str, Any]:
        await self._core.keeper.replace()
        return {"host_pid": (await self._core.context.host.ping()).pid}

    async def pairings(self, _: Nothing) -> list[dict[str, Any]]:
        return [asdict(pairing) for pairing in await self._core.db.read(pairings.everyone)]

    async def pair(self, params: Pair) -> dict[str, Any]:
        core = self._core
        pairing = await core.access.pair(params.code)
        admin = pairing.user in core.access.admins(pairing.channel)
        if not admin:
            core.alert(
                f"🔓 {escape(pairing.name)} ({pairing.user}) was paired on {pairing.channel}."
            )
        return {
            "channel": pairing.channel,
            "user": pairing.user,
            "name": pairing.name,
            "admin": admin,
        }

    async def revoke(self, params: Revoke) -> dict[str, Any]:
        await self._core.access.revoke(params.user, params.channel)
        await self._core.enforce_access()
        return {"user": params.user}

    async def letters(self, _: Nothing) -> list[dict[str, Any]]:
        return [
            {
                "id": entry.id,
                "channel": entry.at.channel,
                "chat": entry.at.chat,
                "state": entry.state,
                "attempts": entry.attempts,
                "error": entry.error,
                "created_at": entry.created_at,
                "text": shorten(entry.letter.text, 4000),
            }
            for entry in await self._core.db.read(outbox.unsent, 500)
        ]

    async def retry(self, params: Retry) -> dict[str, int]:
        count = await self._core.db.write(outbox.retry, params.id)
        if params.id and not count:
            raise NotFound(f"There is no undelivered letter {params.id}.")
        await self._core.courier.resume()
        return {"retried": count}

    async def drop(self, params: OneLetter) -> dict[str, int]:
        if not await self._core.db.write(outbox.drop, params.id):
            raise NotFound(f"There is no undelivered letter {params.id}.")
        await self._core.courier.resume()
        return {"dropped": 1}
