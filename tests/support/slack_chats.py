"""The people's side of the Slack stand-in: channels, messages, presses and commands."""

from __future__ import annotations

import mimetypes
import uuid
from dataclasses import dataclass

from .chat_model import Interaction, Json, Message
from .chat_server import Refusal
from .slack_content import read_content
from .slack_socket import APP_ID, Envelope
from .slack_wire import SCOPE_PREFIXES, TEAM_ID, Channel, File, SlackWire

_GROUP = "C0GENERAL01"


@dataclass
class InteractionState:
    interaction: Interaction
    source: Message | None  # The message whose button was pressed.
    responses: int = 0  # Uses of the `response_url`.


class SlackChats(SlackWire):
    """Texts are given as Slack sends them: a mention is `<@U…>`, and a typed `<` is `&lt;`."""

    def __init__(self, token: str, app_token: str) -> None:
        super().__init__(token, app_token)
        self._interactions: dict[str, InteractionState] = {}
        self.add_chat(_GROUP)

    # Channels

    def add_chat(self, chat_id: str | None = None, chat_type: str = "channel") -> Channel:
        """Create a public "channel", a private "group" or an "mpim", with the bot in it."""
        if chat_type not in SCOPE_PREFIXES:
            raise ValueError(f"Slack has no channel type {chat_type!r}")
        chat_id = str(chat_id or self._new_id("D" if chat_type == "im" else "C"))
        return self.chats.setdefault(chat_id, Channel(chat_id, chat_type))

    def dm(self, user_id: str | None = None) -> str:
        user_id = user_id or self.user_id
        channel = next((c for c in self.chats.values() if c.user_id == user_id), None)
        channel = channel or self.add_chat(chat_type="im")
        channel.user_id = user_id
        return channel.id

    def group(self) -> str:
        return _GROUP

    def is_group(self, chat_id: str) -> bool:
        return self.chats[chat_id].type != "im"

    def remove_bot(self, chat_id: str) -> None:
        self.chats[chat_id].has_bot = False

    def invite_bot(self, chat_id: str) -> None:
        self.chats[chat_id].has_bot = True

    def archive(self, chat_id: str) -> None:
        self.chats[chat_id].archived = True

    def block(self, chat_id: str, blocked: bool = True) -> None:
        """Take away the bot's right to post, while it stays a member."""
        self.chats[chat_id].blocked = blocked

    # Messages

    def user_says(
        self,
        chat_id: str,
        text: str,
        *,
        user_id: str | None = None,
        thread_id: str | None = None,
        reply_to: Message | str | None = None,
        broadcast: bool = False,
    ) -> Message:
        """Slack has no replies but threads, so `reply_to` writes in that message's thread."""
        message = self._compose(chat_id, text, user_id, thread_id, reply_to)
        if broadcast:
            if not message.thread_id:
                raise ValueError("only a reply in a thread can also be sent to the channel")
            message.extra["subtype"] = "thread_broadcast"
        return self._publish(message)

    def user_sends_file(
        self,
        chat_id: str,
        name: str,
        data: bytes,
        *,
        kind: str = "document",
        caption: str = "",
        user_id: str | None = None,
        thread_id: str | None = None,
        reply_to: Message | str | None = None,
    ) -> Message:
        """Send a "document", "photo" or "voice"."""
        message = self._compose(chat_id, caption, user_id, thread_id, reply_to)
        file = File(self._new_id("F"), name, message.sender_id, len(data), data, kind)
        usual = {"photo": "image/jpeg", "voice": "audio/mp4"}.get(kind, file.mime_type)
        file.mime_type = mimetypes.guess_type(name)[0] or usual
        file.completed, file.shared_in = True, message
        self.files[file.id] = file
        message.attachments = (file.attachment(),)
        message.extra["subtype"] = "file_share"
        return self._publish(message)

    def user_forwards(
        self,
        chat_id: str,
        original: Message | str,
        comment: str = "",
        *,
        user_id: str | None = None,
        thread_id: str | None = None,
    ) -> Message:
        """Share a message, or a text that someone else wrote where the bot cannot see it."""
        if isinstance(original, str):
            author, extra = self.person(99), {"text": original}
            original = Message(self._new_ts(), "C0ELSEWHERE", author, False, extra=extra)
        text, name = original.extra["text"], self.users.get(original.sender_id, "")
        link = f"{self.origin}/archives/{original.chat_id}/p{original.id.replace('.', '')}"
        share = {"is_share": True, "is_msg_unfurl": True, "from_url": link, "ts": original.id}
        share |= {"author_id": original.sender_id, "author_name": name, "text": text}
        share |= {"channel_id": original.chat_id, "fallback": f"{name}: {text}"}
        if original.attachments:
            share["files"] = [self._file_json(self.files[f.id]) for f in original.attachments]
        message = self._compose(chat_id, comment, user_id, thread_id, None)
        message.extra["attachments"] = [share]
        return self._publish(message)

    def user_edits(self, message: Message, text: str) -> Message:
        live = self._live[message.chat_id, message.id]
        before = self._message_json(live)
        live.text, live.edits = text, live.edits + 1
        live.extra |= {"text": text, "edited": {"user": live.sender_id, "ts": self._new_ts()}}
        self._emit_change(live, before)
        return self._show(live)

    def user_deletes(self, message: Message) -> None:
        self._remove(self._live[message.chat_id, message.id])

    def unfurl(self, message: Message, url: str = "https://example.com/") -> None:
        """Add a link's preview, which arrives as `message_changed` with the text unchanged."""
        live = self._live[message.chat_id, message.id]
        before = self._message_json(live)
        preview = {"from_url": url, "title": "A page", "text": "A preview", "fallback": "A page"}
        live.extra["attachments"] = [*live.extra.get("attachments", ()), preview]
        self._emit_change(live, before)

    def add_fields(self, message: Message, **fields: object) -> None:
        """Change what history gives for a message, with no event."""
        self._live[message.chat_id, message.id].extra |= fields

    def redeliver(self, chat_id: str, ts: str) -> None:
        """Send a message's events again, with their ids, as if no acknowledgement had arrived."""
        for payload in self._events[chat_id, ts]:
            self.socket.send(Envelope("events_api", payload, attempt=1))

    def _compose(
        self,
        chat_id: str,
        text: str,
        user_id: str | None,
        thread_id: str | None,
        reply_to: Message | str | None,
    ) -> Message:
        sender = user_id or self.chats[chat_id].user_id or self.user_id
        self.users.setdefault(sender, f"User {sender}")
        thread = thread_id or (reply_to.id if isinstance(reply_to, Message) else reply_to)
        if thread:
            if (chat_id, thread) not in self._posted:
                # A test may name any thread: its parent is taken to predate the bot.
                old = "An earlier message"
                parent = Message(thread, chat_id, sender, False, old, extra={"text": old})
                self._posted[chat_id, thread] = parent
                self._show(parent)
            thread = self._posted[chat_id, thread].thread_id or thread
        extra = {"text": text, "client_msg_id": str(uuid.uuid4())}
        return Message(self._new_ts(), chat_id, sender, False, text, thread_id=thread, extra=extra)

    # Interactions

    def press(
        self, message: Message, button_text: str, *, user_id: str | None = None, stale: bool = False
    ) -> Interaction:
        """Click a button now on screen or, with `stale`, as it was in the snapshot passed in."""
        key = message.chat_id, message.id
        buttons = message.buttons if stale else self._live[key].buttons
        button = next((b for b in buttons if b.text == button_text), None)
        if button is None:
            raise LookupError(f"no button {button_text!r} among {buttons}")
        source = self._posted[key]
        # A test may press a value that the message never offered.
        invented = {"type": "button", "action_id": "0", "block_id": "0", "value": button.data}
        action = source.extra.get("actions", {}).get(button, invented)
        container = {"type": "message", "message_ts": source.id, "channel_id": source.chat_id}
        container["is_ephemeral"] = False
        if source.thread_id:
            container["thread_ts"] = source.thread_id
        user = user_id or self.chats[source.chat_id].user_id or self.user_id
        payload = {
            "type": "block_actions",
            "user": {"id": user, "username": self._handle_of(user), "team_id": TEAM_ID},
            "team": {"id": TEAM_ID},
            "channel": {"id": source.chat_id, "name": self._name_of(source.chat_id)},
            "container": container,
            "message": self._message_json(source),
            "actions": [action | {"action_ts": self._new_ts()}],
        }
        return self._interact("interactive", payload, source.chat_id, user, source)

    def slash_command(
        self,
        chat_id: str,
        command: str,
        text: str = "",
        *,
        user_id: str | None = None,
        thread_id: str | None = None,
    ) -> Interaction:
        """Run a command such as "/agent". It arrives even from a channel that lacks the bot."""
        if thread_id:
            raise ValueError("Slack refuses an app's slash command in a thread")
        if "commands" not in self.scopes:
            raise ValueError("an app without the commands scope has no slash commands")
        user = user_id or self.chats[chat_id].user_id or self.user_id
        payload = {"command": "/" + command.removeprefix("/"), "text": text, "team_id": TEAM_ID}
        payload |= {"channel_id": chat_id, "channel_name": self._name_of(chat_id)}
        payload |= {"user_id": user, "user_name": self._handle_of(user)}
        return self._interact("slash_commands", payload, chat_id, user, None)

    def _interact(
        self, kind: str, payload: Json, chat_id: str, user_id: str, source: Message | None
    ) -> Interaction:
        interaction = Interaction(self._new_id("I"), chat_id, user_id)
        self._interactions[interaction.id] = InteractionState(interaction, source)

        def on_ack(response: Json) -> None:
            # An ephemeral answer can arrive before the acknowledgement does.
            answer = interaction.answer or ""
            if response and not source:
                try:
                    answer = "\n".join(read_content(response).shown)
                except Refusal:
                    return
            self._acknowledge(interaction, answer)

        payload |= {"api_app_id": APP_ID, "trigger_id": f"{self._new_ts()}.{interaction.id}"}
        payload["response_url"] = f"{self.origin}/actions/{interaction.id}"
        self.socket.send(Envelope(kind, payload, on_ack))
        return interaction

    def _name_of(self, chat_id: str) -> str:
        return self._channel_json(self.chats[chat_id]).get("name", "directmessage")

    def _handle_of(self, user_id: str) -> str:
        return self.users.get(user_id, user_id).lower().replace(" ", "")
