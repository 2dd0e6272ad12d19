"""Time zones by name."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import AfterValidator

from gateway.base.markdown import shorten
from gateway.contract.extension import UserError

if TYPE_CHECKING:
    from zoneinfo import ZoneInfo


def time_zone(name: str | None) -> "ZoneInfo":
    """Raises `UserError` for an unknown one. None is this machine's, or UTC if it does not tell."""
    from zoneinfo import ZoneInfo  # Every CLI call imports this module.

    if name is None:
        return _local()
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        problem = (
            f"{shorten(name, 60)!r} is not a time zone. Give one such as Europe/Berlin or UTC."
        )
        raise UserError(problem) from None


def _local() -> "ZoneInfo":
    names = [os.environ.get("TZ", "").removeprefix(":"), str(Path("/etc/localtime").resolve())]
    with suppress(OSError):
        names.append(Path("/etc/timezone").read_text().strip())
    for name in names:
        with suppress(UserError):
            return time_zone(re.sub(r".*/zoneinfo[^/]*/", "", name))
    return time_zone("UTC")


def _checked(name: str) -> str:
    try:
        return time_zone(name).key
    except UserError as error:
        raise ValueError(str(error)) from None


#: A setting that names a time zone, such as "Europe/Berlin".
TimeZoneName = Annotated[str, AfterValidator(_checked)]
