"""Coding Agent Gateway: drive the coding agents on your machine from a chat."""
