"""What every part of a running gateway needs."""

from dataclasses import dataclass, field

from gateway.base.bus import Bus
from gateway.base.redaction import Redactor
from gateway.config.model import Config
from gateway.hosts.client import HostClient
from gateway.plugins.loader import Plugins
from gateway.store.database import Database


@dataclass
class Context:
    config: Config  #: Replaced by a reload, so read it afresh each time.
    plugins: Plugins
    db: Database
    host: HostClient
    redact: Redactor
    bus: Bus = field(default_factory=Bus)
