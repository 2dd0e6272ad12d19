"""A call to the gateway's tools over HTTP, and the lines that carry it from another machine.

The gateway and the relay may be of different releases, so fields are only ever added.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from gateway.base.digests import digest

MAX_OPEN = 1000  #: How many calls may wait on one machine.
MAX_LINE = 8 * 2**20

Key = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]


def proof_of(authorization: str) -> str:
    """What stands for a call's Authorization header, so that no spool holds a token."""
    return digest(authorization.encode(errors="replace"), 64)


class Line(BaseModel):
    model_config = ConfigDict(
        frozen=True, ser_json_bytes="base64", val_json_bytes="base64", defer_build=True
    )

    def encode(self) -> bytes:
        return self.model_dump_json().encode() + b"\n"


class Call(Line):
    kind: Literal["call"] = "call"
    key: Key  #: Fresh for each request. However often a key is served, its tool runs once.
    session: Annotated[str, Field(pattern=r"^[0-9a-f]{10}$")]
    proof: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
    body: bytes


class Answer(Line):
    kind: Literal["answer"] = "answer"
    key: Key
    status: int
    text: str = ""  #: JSON, if the status is 200.


class Hello(Line):
    """The gateway begins to read. The relay prints its `Report`, and each open call again."""

    kind: Literal["hello"] = "hello"
    reading: int  #: It grows with each `Hello`.


class Report(Line):
    """The relay also prints this when a caller hangs up."""

    kind: Literal["report"] = "report"
    reading: int
    port: Annotated[int, Field(ge=1, le=65535)]
    open: Annotated[frozenset[Key], Field(max_length=MAX_OPEN)]


FROM_RELAY: TypeAdapter[Call | Report] = TypeAdapter(
    Annotated[Call | Report, Field(discriminator="kind")], config=ConfigDict(defer_build=True)
)
TO_RELAY: TypeAdapter[Answer | Hello] = TypeAdapter(
    Annotated[Answer | Hello, Field(discriminator="kind")], config=ConfigDict(defer_build=True)
)
