"""The policies and helpers that plugins share, one copy of each. `gateway.api` exports them."""
