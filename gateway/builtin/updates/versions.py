"""Reading and ordering the versions that programs print."""

import re

from packaging.version import InvalidVersion, Version

_VERSION = re.compile(r"\d{1,20}(?:\.\d{1,20})+(?:[-+.]?[0-9A-Za-z]{1,40}){0,10}+", re.ASCII)
_PARTS = re.compile(r"(\d+(?:\.\d+)*)[-.]?([^+]*)")


def parse(output: str, prefix: str = "") -> str | None:
    """The version that `output` starts with. A number later in the line does not count."""
    match = _VERSION.match(output.lstrip().removeprefix(prefix).lstrip())
    return match[0] if match else None


def is_newer(latest: str | None, installed: str | None) -> bool:
    if not (latest and installed):
        return False
    if "-" not in latest + installed:
        try:
            return Version(Version(latest).public) > Version(Version(installed).public)
        except InvalidVersion:
            pass
    return _precedence(latest) > _precedence(installed)


def _precedence(version: str) -> tuple[Version, bool, list[tuple[bool, int, str]]]:
    """As in semantic versioning, where 1.0.0-1 comes before 1.0.0. In Python it comes after."""
    release, prerelease = _PARTS.findall(version)[0]
    words = filter(None, prerelease.split("."))
    ranks = [(False, int(word), "") if word.isdecimal() else (True, 0, word) for word in words]
    return Version(release), not prerelease, ranks
