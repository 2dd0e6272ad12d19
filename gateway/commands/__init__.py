"""The chat commands that every gateway has."""
