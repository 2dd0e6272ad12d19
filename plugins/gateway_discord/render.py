"""CommonMark in Discord's dialect, cut into messages."""

import re

from gateway.api import POSSIBLE_REPEAT, MarkdownDialect

REPEAT_MARK = f"-# {POSSIBLE_REPEAT}"

render = MarkdownDialect(
    2000 - len(f"\n{REPEAT_MARK}"),
    {
        r"^#{4,6}(?= )": lambda _: "###",
        # Unescaped, `a || b || c` would hide its middle.
        r"\|{2,}|`{3,}": lambda marks: re.sub(".", r"\\\g<0>", marks),
    },
).render
