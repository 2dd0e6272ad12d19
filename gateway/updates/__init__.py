"""Only `trial`, whose name every earlier release relies on. The rest is in `builtin.updates`."""
