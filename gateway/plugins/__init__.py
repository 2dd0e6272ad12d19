"""Loading plugins, and calling them."""
