"""The types of what the app server sends, and of what the codec makes of it."""

from collections.abc import Iterator
from typing import Any

from gateway.api import AgentEvent, Write

Json = dict[str, Any]
Output = Iterator[AgentEvent | Write]
