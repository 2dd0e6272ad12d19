"""/login: signing an agent in from a chat, through the agent's own login command."""
