"""The folders in which an agent works: its projects, and their worktrees."""
