"""Choosing the method for `authenticate`, which some agents need in every process."""

import re
from dataclasses import dataclass, field

from gateway.api import CodecState, Write, jsonrpc, stored
from gateway_acp.wire import Json

#: The protocol does not say which methods open a browser or replace a login. These ids only
#: name a login that is there already.
_SAVED_LOGIN = re.compile(r"(cached|saved|stored|existing)[-_.]?(token|login|credentials?)", re.I)


@stored("configured offered tried prompted")
@dataclass
class Login(CodecState):
    configured: str | None = None
    offered: list[str] = field(default_factory=list)
    tried: bool = False  #: Each message gets one attempt, so a refusal cannot start a loop.
    prompted: bool = False  #: This process has had a message.

    @property
    def method(self) -> str | None:
        if self.configured:
            return self.configured if self.configured in self.offered else None
        return next(filter(_SAVED_LOGIN.fullmatch, self.offered), None)

    def read_offer(self, result: Json) -> None:
        """A method of the type "terminal" is a program for a person to run, and not a request."""
        match result.get("authMethods"):
            case [*methods]:
                usable = (m for m in methods if isinstance(m, dict) and m.get("type") != "terminal")
                self.offered = [str(method["id"]) for method in usable if "id" in method]

    def next_message(self) -> None:
        """An attempt during the handshake counts as the first message's."""
        self.tried, self.prompted = self.tried and not self.prompted, True

    def attempt(self, about: str) -> Write | None:
        """The request that signs in, unless there is no method or it has been tried."""
        if self.tried or not self.method:
            return None
        self.tried = True
        return jsonrpc.request("authenticate", about, methodId=self.method)

    def advice(self) -> str:
        """What an operator can change in the config, if anything."""
        offered = ", ".join(f"`{method}`" for method in self.offered)
        if self.method:
            return f"Its method `{self.method}` did not sign it in."
        if self.configured:
            return f"`auth_method` is `{self.configured}`, but it offers {offered or 'no method'}."
        if not offered:
            return ""
        return (
            f"If it is signed in already, set its `auth_method` to one that it offers: {offered}. "
            "None was tried, since a method may open a browser."
        )
