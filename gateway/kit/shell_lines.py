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
# Bash 3.2, which macOS has, ends a substitution by counting the parentheses that are outside
# quotes, even in a here-document. So nothing may hide half of a pair, and no `)` may come later.
_HERE_TEXT = re.compile(
    r"""[ \t]* "\$\(cat [ ] << [ ]? (?P<quote> ['"] ) (?P<delimiter> [A-Za-z_]+ ) (?P=quote) \n
    (?P<text> (?:
        (?! (?P=delimiter) )  # For bash, a line that only starts so can be the last.
        (?: [^()\\\x00-\x1f\x7f] | \t | \( [^()\\\x00-\x1f\x7f'"`}\]]* \) )* \n
    )* )
    (?P=delimiter) \n [ \t]* \)" (?= [ \t\n;|&] | \Z ) (?! [^)]* \) )""",
    re.VERBOSE,
)


class HereText(str):
    """A word that was written as `"$(cat <<'EOF' … EOF)"`, in which nothing expands."""


def commands(line: str, *, here_texts: bool = False) -> list[list[str]]:
    """The words of each command. Nothing if the line has, say, a substitution or a redirection.

    With `here_texts`, one substitution is taken: that of a `HereText`.
    """
    line = line.strip(" \t\n")
    if len(line) > _LONGEST_LINE or STAR in line:
        return []
    found: list[list[str]] = [[]]
    position = 0
    while position < len(line):
        if here_texts and (token := _HERE_TEXT.match(line, position)):
            found[-1].append(HereText(token["text"].rstrip("\n")))
        elif not (token := _TOKEN.match(line, position)):
            return []
        elif token["operator"]:
            found.append([])
        elif token["word"]:
            pieces = re.findall(_PIECE, token["word"], re.VERBOSE)
            found[-1] += shlex.split("".join(STAR if p == "*" else p for p in pieces))
        position = token.end()
    return [command for command in found if command]
