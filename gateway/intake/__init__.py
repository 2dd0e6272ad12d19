"""From chats to sessions: who may speak, the inbox, and what a message turns into."""
