"""Updates, as an operation and as a chat command."""

from gateway.contract.extension import Extension
from gateway.core import Core


class Updates(Extension):
    def __init__(self, core: Core) -> None:
        self._core = core
