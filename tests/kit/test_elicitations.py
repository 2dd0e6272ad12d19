"""From an MCP server's form to questions in a chat, and back."""

import json

import pytest

from gateway.api import Answer, Asked, AskWithdrawn, Elicitations, Notice, Write
from gateway_telegram.markup import styled
from tests.agents.extras import FORM, PAGE

TITLED = [{"const": "a", "title": "Red, dark"}, {"const": "b", "title": "Red"}]
SEVERAL = {"type": "array", "items": {"anyOf": TITLED}}


class Exchange:
    """One request. Its state is rebuilt from JSON after every step."""

    def __init__(self, params, **options):
        self.state, self.events, self.result = Elicitations(), [], None
        self.take(self.state.ask(7, "port", params, **options))

    def take(self, outputs):
        for output in outputs:
            if isinstance(output, Write):
                self.result = json.loads(output.line)["result"]
            else:
                self.events.append(output)
        self.state = Elicitations.restore(json.loads(json.dumps(self.state.snapshot())))

    def answer(self, *texts, decision="allow"):
        self.take(self.state.answer(Answer(self.events[-1].id, decision, texts)))
        return self.result

    @property
    def question(self):
        return self.events[-1].questions[0]


def form(required=True, **fields):
    schema = {"properties": fields, "required": list(fields) if required else []}
    return {"message": "Tell me", "requestedSchema": schema}


@pytest.mark.parametrize(
    ("schema", "wrong", "right", "value"),
    [
        ({"type": "string", "minLength": 2}, "a", "ab", "ab"),
        ({"type": "string", "pattern": "^(a+)+$"}, "a" * 99 + "b", "aa", "aa"),
        ({"type": "string", "pattern": "(?=a)", "maxLength": 1}, "ab", "a", "a"),
        ({"type": "string", "format": "email"}, "me", "me@example.com", "me@example.com"),
        ({"type": "string", "format": "date"}, "today", "2030-01-31", "2030-01-31"),
        ({"type": "integer"}, "1.5", "0", 0),
        ({"type": "integer", "maximum": 5.0}, "6", "5", 5),
        ({"type": "number", "minimum": 1}, "nan", "1.5", 1.5),
        ({"type": "number", "default": 2.5}, "Default", "Default: 2.5", 2.5),
        ({"type": "boolean"}, "perhaps", "no", False),
        ({"type": "string", "enum": ["a", "A"]}, "b", "A", "A"),
        ({"type": "string", "enum": ["a"], "enumNames": ["First"]}, "b", "First", "a"),
        ({"type": "string", "oneOf": TITLED}, "Blue", "Red", "b"),
        (SEVERAL, "Red, Blue", "Red, dark, Red", ["a", "b"]),
        (SEVERAL | {"maxItems": 1}, "Red, dark, Red", "red", ["b"]),
    ],
)
def test_an_answer_that_does_not_fit_is_asked_for_again(schema, wrong, right, value):
    exchange = Exchange(form(field=schema))
    assert exchange.answer(wrong) is None
    assert "does not fit" in exchange.question.text
    assert exchange.events[0].id != exchange.events[1].id
    result = exchange.answer(right)
    assert json.dumps(result) == json.dumps({"action": "accept", "content": {"field": value}})


def test_optional_fields_can_be_left_empty_and_odd_ones_are_left_out():
    exchange = Exchange(form(False, a={"type": "string"}, b={"type": "object"}, c=SEVERAL))
    assert "1 of 2" in exchange.question.text
    exchange.answer(*exchange.question.options)
    assert exchange.question.several
    assert exchange.answer("Red") == {"action": "accept", "content": {"c": ["b"]}}


def test_a_form_can_be_declined_halfway():
    exchange = Exchange(FORM)
    exchange.answer("4")
    assert exchange.answer(decision="deny") == {"action": "decline"}


def test_a_form_that_nobody_answers_is_cancelled():
    exchange = Exchange(FORM)
    exchange.take(exchange.state.answer(Answer(exchange.events[-1].id, "deny", expired=True)))
    assert exchange.result == {"action": "cancel"}


def test_a_page_is_shown_with_its_whole_address():
    exchange = Exchange(PAGE)
    assert "<https://example.com/a>" in exchange.events[0].detail
    assert exchange.answer() == {"action": "accept"}


@pytest.mark.parametrize(
    "path", ["[a](https://example.org)", "`a`", "~~a~~", "(*a*)", "a\\_b", "_a_"]
)
def test_an_address_that_looks_like_markup_keeps_its_characters(path):
    url = f"https://example.com/{path}"
    shown, _ = styled(Exchange(PAGE | {"url": url}).events[0].detail)
    assert url in shown


def test_a_form_with_no_fields_is_an_approval():
    exchange = Exchange(form())
    assert exchange.events[0].kind == "approval"
    assert exchange.answer() == {"action": "accept", "content": {}}


@pytest.mark.parametrize(
    "params",
    [
        form(field={"type": "object"}),
        form(field=7),
        form(**{f"field{n}": {"type": "string"} for n in range(21)}),
        PAGE | {"url": "javascript:alert(1)"},
        PAGE | {"url": "https://example.com/> [text](https://example.org)"},
        {"mode": "telepathy"},
        {},
    ],
)
def test_what_cannot_be_asked_is_declined_aloud(params):
    exchange = Exchange(params)
    [notice] = exchange.events
    assert isinstance(notice, Notice) and "declined, because" in notice.text
    assert exchange.result == {"action": "decline"} and exchange.state == Elicitations()


@pytest.mark.parametrize(
    ("background", "last", "result"),
    [(False, AskWithdrawn, {"action": "cancel"}), (True, Asked, None)],
)
def test_only_a_sub_agents_question_outlasts_the_turn(background, last, result):
    exchange = Exchange(FORM, background=background)
    exchange.take(exchange.state.end_turn())
    assert (type(exchange.events[-1]), exchange.result) == (last, result)
