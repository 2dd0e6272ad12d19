"""The built-in chat commands. Like a plugin, they import only `gateway.api`."""
