"""What every gateway has without a plugin: chat commands, operations and updates."""
