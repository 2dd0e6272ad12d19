"""What codecs share: state that is stored in snapshots, and reading lines of JSON."""

import json
import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any, ClassVar, Self

from pydantic import TypeAdapter, ValidationError, ValidatorFunctionWrapHandler, field_validator

from gateway.contract.agent_events import AgentEvent
from gateway.contract.backend import Write

log = logging.getLogger(__name__)

#: What a shell or a wrapper writes for a terminal: control sequences, window titles, bells.
_TERMINAL_CODES = re.compile(
    rb"(?:\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]PX^_k][^\x07\x1b]*|[ -/]*[0-~])|[\x00- ])*"
)


class CodecState:
    """The base of a dataclass that is a codec's state or a part of it, declared with `stored`.

    A field that is added after a release needs a default, so that earlier snapshots still load.
    """

    def snapshot(self) -> dict[str, Any]:
        """Every field as JSON data, under its stored key."""
        data: dict[str, Any] = _adapter(type(self)).dump_python(self, by_alias=True, warnings=False)
        return data

    @classmethod
    def restore(cls, snapshot: Mapping[str, Any]) -> Self:
        """The state that gave this snapshot. A key that is not declared is ignored."""
        state: Self = _adapter(cls).validate_python(snapshot)
        return state

    @field_validator("*", mode="wrap")
    @classmethod
    def _keep_any_value(cls, value: object, validate: ValidatorFunctionWrapHandler) -> object:
        """Many values are as the agent sent them. One of an odd type must not cost it its turn."""
        try:
            return validate(value)
        except ValidationError:
            return value


class JsonCodec(CodecState, ABC):
    """The base of a codec whose agent writes one JSON value to a line. Its fields are its state."""

    #: What reading a message of the wrong shape can raise.
    MALFORMED: ClassVar[tuple[type[Exception], ...]] = (
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    )

    def decode(self, line: bytes) -> list[AgentEvent | Write]:
        """Hand a line to `receive`. One that is no JSON, or has the wrong shape, is skipped."""
        output: list[AgentEvent | Write] = []
        try:
            # If this fails midway, the events so far stay: the state already reflects them.
            output += self.receive(_parse(line))
        except self.MALFORMED as error:
            log.debug("%s skipped a line: %s", type(self).__name__, type(error).__name__)
        return output

    @abstractmethod
    def receive(self, message: dict[str, Any]) -> Iterable[AgentEvent | Write]:
        """Take one message from the agent. It may raise any of `MALFORMED`."""


def _parse(line: bytes) -> Any:
    """The JSON in a line, without the halves of surrogate pairs that JavaScript lets through.

    Codes for a terminal end in no line break, so they land in front of the agent's next line.
    """
    if codes := _TERMINAL_CODES.match(line):
        line = line[codes.end() :]
    value = json.loads(line)
    if b"\\ud" in line:
        return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    return value


_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)
