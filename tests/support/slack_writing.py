"""The Slack stand-in's methods that write: messages, reactions, statuses and responses."""

from __future__ import annotations

import re
import time

from .chat_model import Json, Message
from .chat_server import Refusal
from .slack_chats import SlackChats
from .slack_content import MAX_UPDATED_TEXT, Content, error, is_true, read_content, read_metadata

STATUS_SECONDS = 120
RESPONSE_USES, RESPONSE_SECONDS = 5, 30 * 60


class SlackWriting(SlackChats):
    def __init__(self, token: str, app_token: str) -> None:
        super().__init__(token, app_token)
        self.ephemerals: list[Message] = []  # `extra["user"]` is the one person who sees each.

    def _post_message(self, params: Json) -> Json:
        target = str(params.get("channel"))
        channel = self._writable(self.dm(target) if target in self.users else target)
        message = self._bot_message(channel.id, params, read_content(params))
        warning = _set_metadata(message, params)
        if message.thread_id and is_true(params.get("reply_broadcast")):
            message.extra["subtype"] = "thread_broadcast"
        self._post(message)
        data = self._message_json(message)
        return {"channel": channel.id, "ts": message.id, "message": data, **warning}

    def _update(self, params: Json) -> Json:
        message = self._own_message(params, "cant_update_message")
        if self.chats[message.chat_id].archived:
            raise error("is_inactive")
        if len(str(params.get("text") or "")) > MAX_UPDATED_TEXT:
            raise error("msg_too_long")
        content = None
        if params.keys() & {"text", "markdown_text", "blocks"} or "metadata" not in params:
            kept = {} if params.get("markdown_text") else {"text": message.extra["text"]}
            content = read_content(kept | params if "blocks" in params else params)
        before = self._message_json(message)
        warning = _set_metadata(message, params)
        self._edit(message, content, before)
        data = self._message_json(message)
        answer = {"channel": message.chat_id, "ts": message.id, "text": data["text"]}
        return answer | {"message": data, **warning}

    def _delete_message(self, params: Json) -> Json:
        message = self._own_message(params, "cant_delete_message")
        self._remove(message)
        return {"channel": message.chat_id, "ts": message.id}

    def _post_ephemeral(self, params: Json) -> Json:
        channel, user = self._writable(params.get("channel")), str(params.get("user"))
        if user not in self.users or channel.user_id not in (None, user):
            raise error("user_not_in_channel")
        message = self._bot_message(channel.id, params, read_content(params))
        self._show_only_to(user, message)
        for state in reversed(self._interactions.values()):
            if (state.interaction.chat_id, state.interaction.user_id) == (channel.id, user):
                self._acknowledge(state.interaction, message.text)
                break
        return {"message_ts": message.id}

    def _add_reaction(self, params: Json) -> Json:
        channel, name = self._writable(params.get("channel")), str(params.get("name", ""))
        message = self._live.get((channel.id, str(params.get("timestamp"))))
        if not message:
            raise error("message_not_found")
        # Only the form is checked: the stand-in has no list of Slack's emoji.
        if not re.fullmatch(r"[a-z0-9_+'-]+(::skin-tone-[2-6])?", name):
            raise error("invalid_name")
        if name in message.reactions:
            raise error("already_reacted")
        message.reactions += (name,)
        return {}

    def _set_status(self, params: Json) -> Json:
        if not params.keys() >= {"channel_id", "thread_ts", "status"}:
            raise error("invalid_arguments")
        channel = self._channel(params["channel_id"])
        place = channel.id, self._root(channel.id, params["thread_ts"], "invalid_thread_ts")
        self._typing[place] = time.monotonic() + STATUS_SECONDS if params["status"] else 0
        return {}

    def _respond(self, interaction_id: str, params: Json) -> Json:
        """A post to a `response_url`."""
        state = self._interactions.get(interaction_id)
        if not state or time.monotonic() - state.interaction.at > RESPONSE_SECONDS:
            raise Refusal(404, "expired_url")
        if state.responses >= RESPONSE_USES:
            raise Refusal(404, "used_url")
        state.responses += 1
        interaction, source = state.interaction, state.source
        deletes = is_true(params.get("delete_original"))
        # The answer to a press replaces the pressed message unless it says otherwise.
        if source and (deletes or is_true(params.get("replace_original", True))):
            if (source.chat_id, source.id) not in self._live:
                raise Refusal(404, "message_not_found")
            if deletes:
                self._remove(source)
            else:
                self._edit(source, read_content(params), self._message_json(source))
            return {}
        message = self._bot_message(interaction.chat_id, params, read_content(params))
        if params.get("response_type") == "in_channel":
            self._post(message)
        else:
            self._show_only_to(interaction.user_id, message)
            self._acknowledge(interaction, message.text)
        return {}

    def _own_message(self, params: Json, code: str) -> Message:
        channel, ts = self._channel(params.get("channel")), params.get("ts")
        message = self._live.get((channel.id, ts)) if isinstance(ts, str) else None
        if not message:
            raise error("message_not_found")
        if not message.from_bot:
            raise error(code)
        return message

    def _bot_message(self, chat_id: str, params: Json, content: Content) -> Message:
        thread = self._root(chat_id, params["thread_ts"]) if params.get("thread_ts") else None
        message = Message(self._new_ts(), chat_id, self.bot_id, True, thread_id=thread)
        _fill(message, content)
        return message

    def _post(self, message: Message) -> None:
        self._typing.pop((message.chat_id, message.thread_id), None)
        self._publish(message)

    def _edit(self, message: Message, content: Content | None, before: Json) -> None:
        if content:
            _fill(message, content)
        message.edits += 1
        message.extra["edited"] = {"user": self.bot_id, "ts": self._new_ts()}
        self._show(message)
        self._emit_change(message, before)

    def _show_only_to(self, user_id: str, message: Message) -> None:
        message.ephemeral, message.extra["user"] = True, user_id
        self.ephemerals.append(message)


def _fill(message: Message, content: Content) -> None:
    message.text, message.buttons = "\n".join(content.shown), content.buttons
    message.pinged |= content.pinged  # An edit does not take a notification back.
    actions = message.extra.get("actions", {}) | content.actions  # Old ones serve stale presses.
    message.extra |= {"text": content.text, "blocks": content.blocks, "actions": actions}


def _set_metadata(message: Message, params: Json) -> Json:
    """Return the warning to add to the answer, if there is one."""
    if params.get("metadata") == {}:
        message.extra.pop("metadata", None)
    elif "metadata" in params:
        if not (metadata := read_metadata(params["metadata"])):
            return {"warning": "invalid_metadata_schema"}
        message.extra["metadata"] = metadata
    return {}
