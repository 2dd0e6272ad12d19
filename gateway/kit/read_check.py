"""Where plain reads really lead. This runs on the host, with the standard library only."""

import os
from fnmatch import fnmatch
from pathlib import Path

_MAX_MATCHES = 1000
_MAX_LINKS = 40


class _Refused(Exception):
    pass


def names_inside(
    patterns: list[str], folders: list[str], protected: list[str], programs: list[str]
) -> list[str] | None:
    """The real paths that `Asked.reads` come to, each relative to the folder that holds it.

    None if one is protected or in none of the `folders`. None too if the first folder, which is the
    workspace, could supply one of the `programs`.
    """
    if _supplies_a_program(folders[0], programs):
        return None
    denied = [Path(os.path.realpath(path)) for path in protected]
    names = []
    try:
        for pattern in patterns:
            for match in _expand(pattern.removesuffix("/**"), folders):
                root, path = _follow(match, folders)
                holds_denied = any(each.is_relative_to(path) for each in denied)
                if any(map(path.is_relative_to, denied)) or (holds_denied and "**" in pattern):
                    return None
                names.append(str(path.relative_to(root)))
    except _Refused:
        return None
    return names


def _expand(pattern: str, folders: list[str]) -> list[Path]:
    """All that a shell might make of a pattern, hidden files included."""
    paths = [Path()]
    for part in Path(pattern).parts:
        if "*" not in part:
            paths = [path / part for path in paths]
            continue
        wanted = part.replace("[", "[[]")
        searched = [path for path in paths if _follow(path, folders)[1].is_dir()]
        paths = [p for path in searched for p in path.iterdir() if fnmatch(p.name, wanted)]
        # The shell would hand a name with a dash to the program as an option.
        if len(paths) > _MAX_MATCHES or any(path.name.startswith("-") for path in paths):
            raise _Refused
    return paths


def _follow(path: Path, folders: list[str]) -> tuple[Path, Path]:
    """The real folder and the real path, if no step of the way leaves that folder.

    The end alone would not do: a link through /proc leads elsewhere for the agent than for us.
    """
    folder = next((Path(f) for f in folders if path.is_relative_to(f)), Path(folders[0]))
    root = Path(os.path.realpath(folder))
    here, ahead, links = root, _parts_below(path, folder, root), 0
    while ahead:
        part = ahead.pop(0)
        if (part == ".." and here == root) or links > _MAX_LINKS:
            raise _Refused
        if part == "..":
            here = here.parent
        elif (here / part).is_symlink():
            ahead = _parts_below(here / (here / part).readlink(), folder, root) + ahead
            here, links = root, links + 1
        else:
            here /= part
    return root, here


def _parts_below(path: Path, *spellings: Path) -> list[str]:
    for folder in spellings:
        if path.is_relative_to(folder):
            return list(path.relative_to(folder).parts)
    raise _Refused


def _supplies_a_program(workspace: str, programs: list[str]) -> bool:
    """An agent that may edit files could put a program of its own on such a PATH."""
    root = os.path.realpath(workspace)
    return any(
        not Path(folder).is_absolute()
        or (
            Path(os.path.realpath(folder)).is_relative_to(root)
            and any(os.path.lexists(Path(folder, program)) for program in programs)
        )
        for folder in os.get_exec_path()
    )
