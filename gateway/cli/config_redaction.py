"""A copy of the config file that holds no secret."""

import re
from collections.abc import Callable, MutableMapping, MutableSequence
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from gateway.cli.deploy.variables import SECRET_NAME
from gateway.config import reading
from gateway.config.model import Config
from gateway.config.problems import ConfigError

_ONE_VARIABLE = re.compile(r"\s*(\$\{\w+\})?\s*")
_LOGIN_IN_URL = re.compile(r"://[^/\s]*:(?!\$\{)[^/\s]+@")
_COMMENT = re.compile(r"(?m)(^|\s)#.*")
_LIKE_A_KEY = re.compile(r"(?=[\w:-]*\d)[\w:-]{20,}")


def without_secrets(config: Config, redact: Callable[[str], str]) -> tuple[str | None, list[str]]:
    """The file with a ${VARIABLE} for each secret that is written out, and those variables."""
    if not config.path.exists():
        return None, []
    variables: list[str] = []

    def replace_secrets(value: Any, at: tuple[str, ...]) -> Any:
        if isinstance(value, MutableMapping | MutableSequence):
            for key in list(value) if isinstance(value, MutableMapping) else range(len(value)):
                if (variable := replace_secrets(value[key], (*at, str(key)))) is not None:
                    value[key] = variable
        elif _is_secret(at[-1], str(value), redact):
            variables.append(re.sub(r"\W", "_", "_".join(at).upper(), flags=re.ASCII))
            return f"${{{variables[-1]}}}"
        return None

    document = _document(config)
    replace_secrets(document, ())
    text = redact(tomlkit.dumps(document))
    # An old token is often kept in a comment, where no name gives it away.
    plain = _COMMENT.sub(lambda comment: _LIKE_A_KEY.sub("(redacted)", comment[0]), text)
    return plain, variables


def _document(config: Config) -> MutableMapping[str, Any]:
    """With the file's comments, unless it is broken and the last good settings are in use."""
    try:
        document = tomlkit.parse(reading.read_text(config.path))
        if document.unwrap() == config.source:
            return document
    except (ConfigError, TOMLKitError):
        pass
    return tomlkit.parse(tomlkit.dumps(config.source))


def _is_secret(key: str, value: str, redact: Callable[[str], str]) -> bool:
    if _ONE_VARIABLE.fullmatch(value):
        return False
    return bool(SECRET_NAME.search(key) or _LOGIN_IN_URL.search(value)) or redact(value) != value
