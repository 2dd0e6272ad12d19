"""A snapshot of each codec with no field at its default, and every shape of nested entry.

No single moment of a real run looks like this. `record` passes each through the release's own
`restore` and `snapshot`, and refuses one that comes back changed or with a default in it.
"""

_TEXT = [{"type": "text", "text": "Carry on."}]
_RULES = {
    "permissions": "accept-edits",
    "allowed": ["Bash(git status:*)"],
    "workspace": "/srv/shop",
    "protected": ["/srv/state/gateway.db"],
}
_QUESTION = {"question": "Which?", "options": [{"label": "Tea", "description": "Hot"}]}
_GRANT = {
    "type": "addRules",
    "rules": [{"toolName": "Bash", "ruleContent": "make:*"}],
    "behavior": "allow",
    "destination": "session",
}

_CLAUDE = {
    "workspace": "/srv/shop",
    "mode": "acceptEdits",
    "session_id": "conversation-1",
    "branching": True,
    "ready": True,
    "requests_sent": 7,
    "scheduling": ["call-1"],
    "turns": {
        "queued": ["prompt-2"],
        "joined": ["prompt-1"],
        "running": True,
        "signed_out": True,
        "printed": "Printed by a command.",
        "compacted": True,
    },
    "tasks": {
        "listed": {
            "task-1": {"kind": "agent", "description": "An audit"},
            "task-2": {"kind": "monitor", "description": "The log", "lasts": 300.0},
        },
        "wakeups": {"job-1": {"kind": "wakeup", "description": "Look again", "lasts": 60.0}},
        "monitors": {"call-2": {"description": "The build", "lasts": 120.0}},
        "parents": {"task-3": "task-1"},
        "agent_time": "2030-01-01T12:00:00Z",
    },
    "asks": {
        "pending": {
            "approval-1": {"call": "digest-1", "grants": [_GRANT]},
            "question-1": {"input": {"questions": [_QUESTION]}},
            "plan-1": {},
        },
        "allowed": ["digest-2"],
    },
}

_CODEX = {
    "thread": {
        "id": "thread-1",
        "awaited": ["model/list"],
        "models": ["small", "large"],
        "model": "chosen",
        "configured": "configured",
        "recommended": "recommended",
        "inherited": "inherited",
        "effort": "high",
        "instructions": "Answer briefly.",
        "sandboxed": True,
    },
    "rules": _RULES,
    "turns": {
        "sent": {"prompt-2": "turn-2", "prompt-3": None},
        "joined": ["prompt-1"],
        "open": True,
        "running": "turn-2",
        "last": "turn-1",
        "answer": "So far, so good.",
        "retries": 2,
        "input_tokens": 30,
        "output_tokens": 40,
        "totals": {"thread-1": 500},
    },
    "tasks": {
        "commands": {"item-1": "make"},
        "shells": {"item-2": "make serve"},
        "agents": {"thread-2": {"turn": "turn-9", "about": "An audit"}},
    },
    "asks": {
        "pending": {
            "request:1": {
                "id": 1,
                "yes": {"decision": "accept"},
                "no": {"decision": "decline"},
                "rules": ["Bash(make)"],
            },
            "request:2": {"id": 2, "questions": ["drink"]},
        },
        "edits": {"item-3": {"paths": ["/srv/shop/menu.txt"], "diff": "+tea"}},
    },
    "broken": "It could not open the conversation.",
    "plan": "First this, then that.",
    "awaiting_plan": True,
    "compacting": True,
    "deferred": {"prompt-4": _TEXT},
    "interrupting": True,
}

_ACP = {
    "opening": {
        "workspace": "/srv/shop",
        "resume_id": "conversation-1",
        "fork": True,
        "tools_url": "http://127.0.0.1:1/mcp",
        "instructions": "Answer briefly.",
        "instructing": True,
        "images": True,
        "commands": ["review"],
        "unlisted": ["compact"],
    },
    "controls": {
        "known": {
            "model": {"option": "model", "offered": ["a", "b"], "initial": "a", "current": "b"},
            "mode": {"option": None, "offered": ["c", "d"], "initial": "c", "current": "d"},
        },
        "unconfirmed": 1,
        "changes_sent": 2,
    },
    "rules": _RULES | {"readable": ["/srv/state/attachments"]},
    "turns": {
        "prompt": "prompt-1",
        "unsent": _TEXT,
        "compacting": True,
        "cancelled": True,
        "draft": "So far",
        "message": "message-1",
        "cost_before": 0.25,
        "cost": 0.75,
    },
    "calls": {"open": {"call-1": {"kind": "execute", "summary": "make"}}},
    "asks": {
        "pending": {
            "request:1": {
                "id": 1,
                "yes": [["Allow once", "once"]],
                "no": "reject",
                "rules": ["Bash(make)"],
                "plan": True,
            }
        },
        "titles_are_commands": True,
    },
    "session": "conversation-2",
    "model": "b",
    "sign_in": "Sign in first.",
    "broken": "It could not open a conversation.",
}

_PTY = {
    "state": {
        "settle": 0.5,
        "answer_within": 20.0,
        "stillness": 2.0,
        "ready": True,
        "ended": True,
        "prompts": ["prompt-1"],
        "typed": 4,
        "posted": "digest-1",
        "seen": "digest-2",
        "seen_since": 1.5,
    },
    "screen": {
        "pictures": [
            {"lines": ["$ less menu", "", "", ""], "cursor": [0, 1], "margins": None},
            {"lines": ["tea", "café", "", ":"], "cursor": [1, 3], "margins": [0, 2]},
        ],
        "size": [20, 4],
        "bracketed_paste": True,
        "unfinished": "1b5b",
        "saved_cursor": [2, 1],
    },
}

FULL = {"claude": _CLAUDE, "codex": _CODEX, "acp": _ACP, "pty": _PTY}
