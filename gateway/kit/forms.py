"""One field of an MCP form: how it is asked in a chat, and how the answer is read."""

import contextlib
from datetime import date
from typing import Annotated, Any

from pydantic import AnyUrl, AwareDatetime, Field, TypeAdapter, ValidationError
from pydantic_core import SchemaError

from gateway.base.markdown import shorten
from gateway.contract.agent_events import Question

_BOOLEANS = {"Yes": True, "No": False}
#: For each type or format: what checks a typed answer, and what a person is told to type.
_TYPES: dict[str, tuple[Any, str]] = {
    "string": (str, ""),
    "boolean": (bool, ""),
    "integer": (int, "a whole number"),
    "number": (Annotated[float, Field(allow_inf_nan=False)], "a number"),
    "email": (Annotated[str, Field(pattern=r"^[^@\s]+@[^@\s]+$")], "an email address"),
    "uri": (AnyUrl, "a full address, such as https://example.com"),
    "date": (date, "a date, such as 2030-01-31"),
    "date-time": (AwareDatetime, "a date and time, such as 2030-01-31T14:00Z"),
}
#: JSON Schema's bounds, with pydantic's name and the words for each.
_BOUNDS = {
    "minimum": ("ge", "at least {}"),
    "maximum": ("le", "at most {}"),
    "minLength": ("min_length", "at least {} characters"),
    "maxLength": ("max_length", "at most {} characters"),
    "minItems": ("min_length", "at least {} of these"),
    "maxItems": ("max_length", "at most {} of these"),
    "pattern": ("pattern", "text that matches {}"),
}


class FormField:
    """A property of the form's schema. A schema of the wrong shape raises on construction."""

    def __init__(self, name: str, schema: dict[str, Any], *, required: bool) -> None:
        self.name, self.required, self._schema = name, required, schema
        self._several = schema.get("type") == "array"
        self._choices = _choices(schema["items"] if self._several else schema)
        kind = schema["format"] if schema.get("format") in _TYPES else schema.get("type")
        self.askable = bool(self._choices) or kind in _TYPES
        self._type, self._expected = _TYPES.get(str(kind), (str, ""))
        self._bounds = {key: schema[key] for key in _BOUNDS if schema.get(key) is not None}
        self._shortcuts = self._default() or ({} if required else {"Leave it empty": None})

    def question(self, above: str) -> Question:
        """The question, under the text `above`."""
        rules = [self._expected, *(_BOUNDS[key][1].format(n) for key, n in self._bounds.items())]
        expected = ", ".join(filter(None, rules))
        lines = (
            self._schema.get("title") or self.name,
            self._schema.get("description"),
            expected and f"Give {expected}.",
        )
        text = "\n".join(shorten(str(line), 400) for line in lines if line)
        options = (*self._choices, *self._shortcuts)
        return Question(f"{above}\n\n{text}", options, several=self._several)

    def read(self, answer: str) -> object:
        """The JSON value of an answer, or None for no value. ValueError says what is wrong."""
        answer = answer.strip()
        if answer in self._shortcuts:
            return self._shortcuts[answer]
        if self._several:
            return self._checked(list, self._picks(answer))
        for label, value in self._choices.items():
            if answer == label:
                return value
        for label, value in self._choices.items():
            if answer.casefold() in (label.casefold(), str(value).casefold()):
                return value
        if self._choices:
            raise ValueError("It is none of the choices")
        return self._checked(self._type, answer)

    def _default(self) -> dict[str, object]:
        """The option that stands for the default, unless that is among the choices anyway."""
        default = self._schema.get("default")
        if default in (None, "", []) or (self.required and default in self._choices.values()):
            return {}
        labels = {str(value): label for label, value in self._choices.items()}
        values = default if isinstance(default, list) else [default]
        shown = ", ".join(labels.get(str(value), str(value)) for value in values)
        return {f"Default: {shorten(shown, 50)}".strip(): default}

    def _picks(self, answer: str) -> list[object]:
        """Labels may have commas in them, so the longest that fits is taken first."""
        labels = sorted(self._choices, key=len, reverse=True)
        picked = {}
        while answer := answer.lstrip(", "):
            fitting = (x for x in labels if f"{answer},".lower().startswith(f"{x.lower()},"))
            if (label := next(fitting, None)) is None:
                raise ValueError("Not all of it is among the choices")
            picked[label], answer = self._choices[label], answer[len(label) :]
        return list(picked.values())

    def _checked(self, kind: Any, value: object) -> object:
        adapter: TypeAdapter[Any] = TypeAdapter(kind)
        try:
            checked = adapter.dump_python(adapter.validate_python(value), mode="json")
            for key, bound in self._bounds.items():
                # Patterns are matched in linear time. One that cannot be is left to the server.
                with contextlib.suppress(SchemaError, TypeError):
                    rule = Field(**{_BOUNDS[key][0]: bound})
                    bounded: Any = Annotated[type(checked), rule]
                    TypeAdapter(bounded).validate_python(checked)
        except ValidationError as error:
            raise ValueError(error.errors()[0]["msg"].partition(",")[0]) from None
        return int(checked) if isinstance(checked, float) and checked.is_integer() else checked


def _choices(schema: dict[str, Any]) -> dict[str, object]:
    """The values on offer, by their labels. MCP has three ways to list them."""
    if schema.get("type") == "boolean":
        return dict(_BOOLEANS)
    if titled := schema.get("oneOf") or schema.get("anyOf"):
        values = [option["const"] for option in titled]
        titles = [option.get("title") for option in titled]
    else:
        values = schema.get("enum") or []
        titles = schema.get("enumNames") or values
    choices: dict[str, object] = {}
    for title, value in zip(titles, values, strict=True):
        label = str(title or value).strip() or "(empty)"
        choices[f"{label} ({value})" if label in choices else label] = value
    return choices
