"""The running channels: their health, and the rate limits of their platforms."""
