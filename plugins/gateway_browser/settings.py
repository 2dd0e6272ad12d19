"""`[plugins.browser]`."""

from gateway.api import PluginSettings, UserPath


class BrowserSettings(PluginSettings):
    #: Without this, Chromium or Chrome is looked for in the usual places.
    chromium: UserPath | None = None
    #: Chromium's own. It is always off for root, whom Chromium otherwise refuses.
    sandbox: bool = True
