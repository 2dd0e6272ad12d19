"""The types that the core and its plugins share. Plugins reach them through `gateway.api`."""
