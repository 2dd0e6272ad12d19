"""The gateway's side of the connection to a browser's service, and what is sent over it."""

from pathlib import Path
from typing import Required, TypedDict

from gateway.api import UserError, Workspace
from gateway_browser.exchange import exchange
from gateway_browser.view import View

READY = "The browser is ready"
TIMEOUT = 30.0
#: A folder beside the profile, for a confined session's. Each start of the browser empties it.
SCREENSHOTS = "screenshots"


class BrowserCommand(TypedDict, total=False):
    """The tool's arguments, and two more. A browser of an earlier release may be reading this."""

    op: Required[str]
    url: str
    ref: str
    selector: str
    text: str
    key: str
    pixels: int
    expected: str | None  #: The address of the page on which the command was approved.
    path: str  #: Where a screenshot goes.


class Request(TypedDict):
    command: BrowserCommand
    timeout: float


async def send(workspace: Workspace, folder: Path, command: BrowserCommand) -> View:
    request = Request(command=command, timeout=TIMEOUT)
    try:
        reply = await workspace.run_function(exchange, str(folder), request, timeout=TIMEOUT + 5)
        if "error" in reply:
            raise UserError(str(reply["error"]))
        return View.model_validate(reply["view"])
    except (OSError, LookupError, TypeError, ValueError):
        raise UserError("The browser did not answer. Stop it, and start it again.") from None
