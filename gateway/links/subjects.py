"""Where messages go at the broker. The gateway publishes under `down`, and machines under `up`.

    down.MACHINE.KEY.call           asks the key's holders to say that they are here
    up.MACHINE.KEY.here             a holder's answer, which it also gives when it connects
    down.MACHINE.KEY.TO.refused     why that holder will not be used
    down|up.MACHINE.KEY.TO.FROM.N   the messages of one stream

TO and FROM are ids of connections to the broker, so no stream outlasts a reconnection.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Subjects:
    """With the key in them, a ticket that has been replaced hears nothing of its successor."""

    machine: str
    key: str

    @classmethod
    def of(cls, subject: str) -> "Subjects":
        return cls(*subject.split(".")[1:3])

    def down(self, *rest: str) -> str:
        return ".".join(("down", self.machine, self.key, *rest))

    def up(self, *rest: str) -> str:
        return ".".join(("up", self.machine, self.key, *rest))


EVERY_MACHINE = Subjects("*", "*")
