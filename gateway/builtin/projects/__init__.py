"""The chat commands for projects and worktrees, which use the core's own parts."""
