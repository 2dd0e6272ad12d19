"""The config file that `gateway init` writes."""

from collections.abc import Mapping
from typing import Any

import tomlkit

_HEADER = (
    "Coding Agent Gateway. Saving this file applies it; `gateway config check` finds mistakes.",
    "Each ${NAME} comes from the environment, or from secrets.env beside this file.",
)
_NOTES = {
    "workspace": "the folder that the agent works in",
    "permissions": "ask, accept-edits, plan, bypass, or auto with Claude Code",
    "confine": "in a sandbox; a table adds `network`, `read` or `write`",
    "allow_users": "the first is the admin; `gateway pair` lets in more",
}
_EXAMPLES = {
    "agents": {
        "confine": "true  # work in a sandbox, after `gateway confine setup`",
        "model": '"..."  # otherwise the agent\'s own default',
        "instructions": '"Answer briefly."  # added to its system prompt',
    },
    "channels": {"admins": '["..."]  # who may use /sh, and reload, restart and update'},
}


def render(source: Mapping[str, Any]) -> str:
    document = tomlkit.document()
    for line in _HEADER:
        document.add(tomlkit.comment(line))
    for section, examples in _EXAMPLES.items():
        tables = tomlkit.table(is_super_table=True)
        for name, keys in source[section].items():
            tables[name] = table = tomlkit.table()
            for key, value in keys.items():
                item = tomlkit.item(value)
                table[key] = item.comment(_NOTES[key]) if key in _NOTES else item
            if section == "agents" and "permissions" not in keys:
                table.add(tomlkit.comment(f'permissions = "ask"  # {_NOTES["permissions"]}'))
            for key in sorted(examples.keys() - keys):
                table.add(tomlkit.comment(f"{key} = {examples[key]}"))
        document[section] = tables
    if "webhooks" in source:
        document["webhooks"] = source["webhooks"]
    return tomlkit.dumps(document)
