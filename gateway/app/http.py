"""Keeping the HTTP port in line with the config. The server is imported only if there is one."""

from __future__ import annotations

import asyncio
import importlib
import logging
from collections.abc import Callable
from typing import TYPE_CHECKING

from gateway.base.markdown import escape
from gateway.builtin.alerts import AdminAlerts
from gateway.config.model import HttpSettings

if TYPE_CHECKING:
    from gateway.web.server import WebServer

log = logging.getLogger(__name__)


class HttpApi:
    def __init__(self, build: Callable[[HttpSettings], WebServer], alerts: AdminAlerts) -> None:
        self._build, self._alerts = build, alerts
        self._server: WebServer | None = None
        self.error: str | None = None  #: Why the API is not where the config says.

    @property
    def url(self) -> str | None:
        return self._server.url if self._server else None

    async def apply(self, settings: HttpSettings | None) -> None:
        """Raises `OSError` if the port cannot be had."""
        if settings and not self._server:
            await asyncio.to_thread(importlib.import_module, "gateway.base.listener")  # It is slow.
            self._server = self._build(settings)
        if self._server:
            await self._server.apply(settings)

    async def reapply(self, settings: HttpSettings | None) -> None:
        """`apply` for a reload, which goes on without the port and tells the admins."""
        try:
            await self.apply(settings)
        except OSError as error:
            text = f"{error} It stays at {self.url}." if self.url else str(error)
            log.error("%s", text)
            if text != self.error:
                self._alerts.send(f"⚠️ {escape(text)}")
            self.error = text
        else:
            self.error = None

    async def close(self) -> None:
        if self._server:
            await self._server.close()
