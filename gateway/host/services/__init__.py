"""Named, long-running commands, which outlive the agents and gateways that start them."""
