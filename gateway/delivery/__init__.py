"""From the gateway to chats: the channels, the outbox and the live progress message."""
