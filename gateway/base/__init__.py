"""Plumbing with no knowledge of chats or agents: tasks, locks, logs, redaction and text."""
