"""What follows /project, taken apart."""

import re
from collections.abc import Container
from dataclasses import dataclass
from typing import Literal

from gateway.contract.extension import UserError

USAGE = """\
`/project NAME`
`/project NAME worktree`: this chat's own checkout
`/project NAME worktree new`: a fresh one
`/project NAME @BRANCH`: a checkout of that branch"""

_WORKTREE = re.compile(r"(?:(.*) )?worktree( new)?", re.IGNORECASE)
# Some apps turn a word that begins with @ into a mention, so "branch" may stand for the sign.
_BRANCH = re.compile(r"(?:(.*) )?(?i:branch) @?(\S+)|(.*?) ?@ ?(\S*)")
_MENTION = re.compile(r"<@[!&]?\d+>")
_MAX_LENGTH = 1000


@dataclass(frozen=True, slots=True)
class Request:
    name: str  #: Empty for the project that the chat is in.
    worktree: Literal["own", "fresh", "branch"] | None = None
    branch: str = ""

    @property
    def ending(self) -> str:
        """The words after the name."""
        words = {"own": " worktree", "fresh": " worktree new", "branch": f" branch {self.branch}"}
        return words[self.worktree] if self.worktree else ""


def parse(text: str, names: Container[str] = ()) -> Request:
    """A text that is among the projects' `names` is only that, whatever it ends in."""
    if len(text) > _MAX_LENGTH:
        raise UserError("That is too long for the name of a project.")
    text = " ".join(text.replace("`", "").split())
    if text in names and text != "worktree":
        return Request(text)
    if _MENTION.search(text):
        raise UserError("The app made that a mention. Write `/project NAME branch BRANCH`.")
    if found := _BRANCH.fullmatch(text):
        if not (branch := found[2] or found[4]):
            raise UserError("Say which branch: `/project NAME @BRANCH`.")
        return Request(found[1] or found[3] or "", "branch", branch)
    if found := _WORKTREE.fullmatch(text):
        return Request(found[1] or "", "fresh" if found[2] else "own")
    return Request(text)
