"""What the gateway does for a plugin: inside the running gateway, and on the command line."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from sqlite3 import Connection
from typing import Any, Protocol, TypeVar

from gateway.contract.channel import Limits
from gateway.contract.children import Children
from gateway.contract.extension import Command, Reply, ToolCall
from gateway.contract.messages import Sender
from gateway.contract.sessions import SessionManager
from gateway.contract.settings import AgentSettings, PluginSettings
from gateway.contract.views import Address, SessionView
from gateway.hosts.workspace import Workspace

T = TypeVar("T")


class Gateway(Protocol):
    """The running gateway, as an extension sees it. Refusals are raised as `UserError`."""

    @property
    def state_dir(self) -> Path:
        """Keep files in a folder of your own, under `private/` if agents must not read them.

        Unless it is confined, a session's agent reads `attachments/<session>/` unasked. Folders in
        there expire.
        """

    @property
    def agents(self) -> Mapping[str, AgentSettings]:
        """The configured agents, by name."""

    @property
    def commands(self) -> Mapping[str, Command]:
        """Every chat command, by name."""

    @property
    def session_manager(self) -> SessionManager:
        """The way to start, find, drive and read sessions."""

    @property
    def children(self) -> Children:
        """The way to have one session work for another."""

    def agent_of(self, channel: str) -> str:
        """The agent that a channel's chats get unless somebody chooses another."""

    async def users_of(self, agent: str) -> frozenset[str] | None:
        """Everybody but the operator who may now talk to an agent, each as "channel:id".

        A limited HTTP key is "api:key:NAME". None if they cannot be listed, as with a Discord role.
        """

    def caller(self) -> Sender | None:
        """In an operation, the HTTP key that called it. As `on_behalf`, it ends with that key."""

    def redact(self, text: str) -> str:
        """Mask the configured secrets, as is done to the text of every message."""

    def sessions(self) -> Sequence[SessionView]:
        """The sessions that have a process, a message to answer or a child at work."""

    def limits(self, channel: str) -> Limits:
        """What a channel can do."""

    def state_dir_on(self, machine: str | None) -> Path:
        """As `state_dir`, on a session's `machine`. Reach it through that session's `workspace`."""

    def environment(self, agent: str | None, machine: str | None = None) -> Mapping[str, str]:
        """The environment for a child process: the gateway's own, less its secrets.

        With a session's `machine` it is that one's, once the gateway has reached it.
        A confined agent's names a home that the agent writes, so use it only in its `workspace`.
        """

    def workspace(self, session: SessionView | None, folder: Path | None = None) -> Workspace:
        """A session's workspace, or another `folder` on its host, with its agent's environment.

        With None, it is on the gateway's own host. For a confined agent it is in a sandbox which
        can write to `folder`, so never pass a path that an agent has chosen.
        """

    async def show_typing(self, to: Address) -> None:
        """Show typing once. Raises `ChannelError`."""

    async def clear_typing(self, to: Address) -> None:
        """End typing, where it would not soon end by itself. Raises `ChannelError`."""

    async def react(self, to: Address, message_id: str, emoji: str) -> None:
        """React to a message. Raises `ChannelError`."""

    async def post(
        self, to: Address, message: Reply, *, key: str, edits: str | None = None
    ) -> None:
        """Put a message in the outbox, once for each key. Its files are copied at once.

        With `edits`, the key of an earlier `post`, that message gets this text and these buttons,
        and nothing is sent. If there is no such message, or the chat cannot edit, nothing changes.
        Of a text too long for one message, the end shows. No text, or a file, is a `ValueError`.
        """

    async def tell_admins(self, message: Reply, *, key: str) -> None:
        """As `post`, to each admin's private chat.

        Raises `ChannelError` if one of those cannot be found just now. The others have the message.
        """

    async def reply(self, call: ToolCall, text: str, files: Sequence[Path] = ()) -> None:
        """Speak for the agent, once for each call. This also enters the session's history.

        The files are read from the session's host.
        """

    async def prompt(
        self,
        to: Address,
        text: str,
        *,
        key: str,
        session: str | None = None,
        since: float | None = None,
        on_behalf: Sender | None = None,
        silent_if: str | None = None,
        steer: bool = False,
        due: float | None = None,
        workspace: Path | None = None,
        agent: str | None = None,
        machine: str | None = None,
    ) -> None:
        """Durably queue a turn in a chat, once for each key. Keys are remembered for 30 days.

        With `session` it goes to that session, unless that was deleted, or reset after `since`;
        with `since`, it also outlasts an agent that fails to start.
        It runs with the rights that `on_behalf` then has, or is refused in the chat. An answer
        equal to `silent_if` is not posted. With `steer` it joins a running turn, as a message in
        the chat would. If it was `due` before the data was restored from a backup, it may have run
        already, and asks first.
        With `workspace` it goes to the chat's latest session in that folder of `machine`, or else
        to a new one of `agent`, and the chat stays on the session that it has.
        """

    async def transaction(self, work: Callable[[Connection], T]) -> T:
        """Work on the plugin's own tables, all or nothing. Keep it short: turns wait for it."""

    def publish(self, event: object) -> None:
        """Tell the extensions that observe this type of event."""

    async def call(self, operation: str, params: Mapping[str, Any]) -> Any:
        """Run an operation with the operator's rights, and return its JSON data.

        If there is none of that name, as when its plugin is switched off, this raises `NotFound`.
        """

    async def host(self, op: str, **fields: Any) -> dict[str, Any]:
        """Make a request of the host process. docs/host.md lists the operations.

        Where the host knows no such service or launch, this raises `NotFound`. It is the host on
        the gateway's own machine, except that `ServiceClient` reaches the services of all.
        """


class Operator(Protocol):
    """What a plugin's CLI command gets through `click.pass_obj`."""

    @property
    def state_dir(self) -> Path:
        """Where the gateway keeps its data."""

    @property
    def agents(self) -> Mapping[str, AgentSettings]:
        """The configured agents, by name."""

    def settings(self, plugin: str) -> PluginSettings:
        """A plugin's table of the config file."""

    def call(self, operation: str, params: Mapping[str, Any], *, timeout: float = 30) -> Any:
        """Run an operation in the gateway. A failure ends the command with its message."""
