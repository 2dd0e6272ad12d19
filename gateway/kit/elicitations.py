"""Questions that MCP servers put to a person, asked in the chat one field at a time."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from gateway.base.markdown import code, escape, shorten
from gateway.base.serial import stored
from gateway.contract.agent_events import AgentEvent, Asked, AskWithdrawn, Notice
from gateway.contract.agent_requests import Answer
from gateway.contract.backend import Write
from gateway.kit import jsonrpc
from gateway.kit.codecs import CodecState, JsonCodec
from gateway.kit.forms import FormField

#: Makes the line that answers a request, from the request's id and MCP's result.
_Respond = Callable[[Any, dict[str, Any]], Write]
_Output = Iterator[AgentEvent | Write]

_MAX_FIELDS = 20
_WEB_ADDRESS = re.compile(r"https?://[!-;=?-~]{1,1800}")
_MARKUP = re.compile(r"[`*\[\]\\|]|~~")
_DECLINE = {"action": "decline"}
_CANCEL = {"action": "cancel"}  #: In MCP, the person has made no choice.


class _UnaskableError(ValueError):
    """Its text completes the sentence "It was declined, because ..."."""


@stored("request asker message schema background answers asked")
@dataclass
class _Elicitation(CodecState):
    request: int | str
    asker: str
    message: str
    schema: dict[str, Any] | None  #: None for a page to open.
    background: bool = False
    #: The fields that have been answered. None stands for one that was left empty.
    answers: dict[str, Any] = field(default_factory=dict)
    asked: int = 0  #: How many questions have been put, which gives each an id of its own.

    def fields(self) -> list[FormField]:
        schema = self.schema or {}
        fields = [
            FormField(name, described, required=name in (schema.get("required") or ()))
            for name, described in (schema.get("properties") or {}).items()
        ]
        if odd := [f.name for f in fields if f.required and not f.askable]:
            raise _UnaskableError(f"a chat cannot ask for its field “{shorten(odd[0], 60)}”")
        if len(fields) > _MAX_FIELDS:
            raise _UnaskableError(f"its form has more than {_MAX_FIELDS} fields")
        return [f for f in fields if f.askable]


@stored("", _pending="pending")
@dataclass
class Elicitations(CodecState):
    """The part of a codec's state that asks MCP's elicitations and collects their answers.

    `respond` makes the line for the agent, from a request's id and MCP's result.
    """

    #: The open requests, by the id of the `Asked` that each waits for.
    _pending: dict[str, _Elicitation] = field(default_factory=dict)

    def ask(
        self,
        request_id: int | str,
        asker: str,
        params: Mapping[str, Any],
        *,
        background: bool = False,
        respond: _Respond = jsonrpc.respond,
    ) -> _Output:
        """Take the `params` of `elicitation/create`. What cannot be asked is declined aloud."""
        message = shorten(str(params.get("message") or ""), 1500)
        elicitation = _Elicitation(request_id, asker, message, None, background)
        try:
            yield self._first_ask(elicitation, params)
        except JsonCodec.MALFORMED as error:
            why = str(error) if isinstance(error, _UnaskableError) else "it could not be read"
            yield Notice(escape(f"{asker} asks: {message}\n\nThat was declined, because {why}."))
            yield respond(request_id, _DECLINE)

    def answer(self, answer: Answer, *, respond: _Respond = jsonrpc.respond) -> _Output:
        """Ask on, or answer the server. An answer to some other ask is ignored."""
        if (elicitation := self._pending.pop(answer.id, None)) is None:
            return
        if answer.decision == "deny":
            yield respond(elicitation.request, _CANCEL if answer.expired else _DECLINE)
            return
        fields, answers, complaint = elicitation.fields(), elicitation.answers, ""
        if fields:
            current = fields[len(answers)]
            try:
                answers[current.name] = current.read("".join(answer.answers))
            except ValueError as error:
                complaint = f"That answer does not fit. {error}."
        if len(answers) < len(fields):
            yield self._ask_field(elicitation, complaint)
        elif elicitation.schema is None:
            yield respond(elicitation.request, {"action": "accept"})
        else:
            content = {name: value for name, value in answers.items() if value is not None}
            yield respond(elicitation.request, {"action": "accept", "content": content})

    def withdraw(self, request_id: object, *, respond: _Respond | None = None) -> _Output:
        """A request is no longer wanted. Give `respond` if the agent still awaits an answer."""
        for key, elicitation in list(self._pending.items()):
            if elicitation.request == request_id:
                del self._pending[key]
                yield AskWithdrawn(key)
                if respond:
                    yield respond(request_id, _CANCEL)

    def end_turn(self, *, respond: _Respond = jsonrpc.respond) -> _Output:
        """Cancel the requests whose asks expire with the turn, so that no server waits on."""
        for elicitation in list(self._pending.values()):
            if not elicitation.background:
                yield from self.withdraw(elicitation.request, respond=respond)

    def _first_ask(self, elicitation: _Elicitation, params: Mapping[str, Any]) -> Asked:
        asker, detail = elicitation.asker, escape(elicitation.message)
        match params.get("mode") or "form":
            case "url" if _WEB_ADDRESS.fullmatch(url := params["url"]):
                title = f"{asker} asks you to open a page"
                shown = code(url) if _MARKUP.search(url) else f"<{url}>"
                detail += f"\n\n{shown}\n\nIf you trust that address, open it and press Allow."
            case "url":
                raise _UnaskableError("the page to open has no plain web address")
            case "form":
                title, elicitation.schema = f"{asker} asks", dict(params["requestedSchema"] or {})
                if elicitation.fields():
                    return self._ask_field(elicitation)
            case _:
                raise _UnaskableError("a chat cannot ask that kind of question")
        key = self._register(elicitation)
        return Asked(key, "approval", title, detail.strip(), background=elicitation.background)

    def _ask_field(self, elicitation: _Elicitation, complaint: str = "") -> Asked:
        fields, done = elicitation.fields(), len(elicitation.answers)
        title = f"{elicitation.asker} asks"
        above = f"{title}: {shorten(elicitation.message, 100) if done else elicitation.message}"
        if len(fields) > 1:
            above += f"\nQuestion {done + 1} of {len(fields)}. Skip declines them all."
        question = fields[done].question(f"{complaint}\n\n{above}".strip())
        key = self._register(elicitation)
        return Asked(
            key, "question", title, questions=(question,), background=elicitation.background
        )

    def _register(self, elicitation: _Elicitation) -> str:
        elicitation.asked += 1
        key = f"elicitation:{elicitation.request}:{elicitation.asked}"
        self._pending[key] = elicitation
        return key
