"""The running gateway: the only place where its parts are wired, started, reloaded and stopped."""
