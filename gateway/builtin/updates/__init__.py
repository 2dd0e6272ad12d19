"""Checking and updating the gateway and the agents' programs."""
