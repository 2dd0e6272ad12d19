"""Consolidation: a session that tidies an agent's notes. One such piece of work is a run.

The session changes no file. `proposals` stores what it asks for, `runner` waits for its end, and
`applying` then makes the changes, or undoes them.
"""
