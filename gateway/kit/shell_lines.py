"""Splitting a line for a shell into its commands and their words.

Only a small part of the shell's language is taken, on which sh, bash and zsh agree.
"""

import re
import shlex

#: Takes the place of a `*` that the shell would expand. No line for a shell can hold it.
STAR = "\0"

_LONGEST_LINE = 4000
_PIECE = r"""[\w./,:@%+=!*-] | \\[()] | '[^']*' | "(?: [^"\\$`] | \\[^$`\n] | \$(?=") )*" """
_TOKEN = re.compile(
    rf"""[ \t]* (?:
        (?P<operator> && | \|\| | \|(?!&) | ; | \n )
      | (?: 2>/dev/null | 2>&1 ) (?= [ \t\n;|] | && | \Z )
      | (?P<word> (?!=) (?: {_PIECE} )+ ) (?= [ \t\n;|&] | \Z )
    )""",
    re.VERBOSE,
)


def commands(line: str) -> list[list[str]]:
    """The words of each command. Nothing if the line has, say, a substitution or a redirection."""
    line = line.strip(" \t\n")
    if len(line) > _LONGEST_LINE or STAR in line:
        return []
    found: list[list[str]] = [[]]
    position = 0
    while position < len(line):
        if not (token := _TOKEN.match(line, position)):
            return []
        position = token.end()
        if token["operator"]:
            found.append([])
        elif token["word"]:
            pieces = re.findall(_PIECE, token["word"], re.VERBOSE)
            found[-1] += shlex.split("".join(STAR if p == "*" else p for p in pieces))
    return [command for command in found if command]
