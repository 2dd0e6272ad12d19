"""What every part of a running gateway needs."""

from dataclasses import dataclass, field

from gateway.bus import Bus
from gateway.config.model import Config
from gateway.host.client import HostClient
from gateway.plugins import Plugins
from gateway.redaction import Redactor
from gateway.store.database import Database


@dataclass
class Context:
    config: Config  #: Replaced by a reload, so read it afresh each time.
    plugins: Plugins
    db: Database
    host: HostClient
    redact: Redactor
    bus: Bus = field(default_factory=Bus)
