"""What the proxy variables mean, for the gateway's own requests and for its children."""

import re
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import unquote

_VARIABLE = re.compile(r"(https?|all)_proxy", re.IGNORECASE)
_LOGIN = re.compile(r"\s*(?:\w+://)?([^:]*:(.+))@")
_LOOPBACK = ("localhost", "127.0.0.1")


def variable_for(env: Mapping[str, str], scheme: str, host: str, port: int | None) -> str | None:
    """The variable that names a request's proxy, if it has one. Lower case wins, as in curl.

    HTTP_PROXY or HTTPS_PROXY alone does not cut off a plain API server on this machine.
    """
    from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

    exempt = _first_set(env, "no_proxy")
    if exempt and proxy_bypass_environment(f"{host}:{port}", {"no": env[exempt].strip()}):
        return None
    variable = _first_set(env, "https_proxy")
    if scheme in ("http", "ws") and (variable or host not in _LOOPBACK):
        variable = _first_set(env, "http_proxy")
    return variable or _first_set(env, "all_proxy")


def is_variable(name: str) -> bool:
    return bool(_VARIABLE.fullmatch(name)) or name.lower() == "no_proxy"


def names_a_proxy(env: Mapping[str, str]) -> bool:
    return any(value and _VARIABLE.fullmatch(name) for name, value in env.items())


def exempting_loopback(env: Mapping[str, str]) -> dict[str, str]:
    """An environment whose programs reach this machine directly, whichever spelling they read."""
    exempting = dict(env)
    for name in ("NO_PROXY", "no_proxy"):
        listed = (env.get(name) or env.get(name.swapcase(), "")).replace(",", " ").split()
        # Some programs understand the wildcard only when it stands alone.
        hosts = listed if listed == ["*"] else dict.fromkeys([*listed, *_LOOPBACK])
        exempting[name] = ",".join(hosts)
    return exempting


def logins(variables: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Each proxy's `user:password`, and its password as the proxy gets it."""
    for name, value in variables:
        if _VARIABLE.fullmatch(name) and (login := _LOGIN.match(value)):
            yield from (login[1], unquote(login[2]))


def _first_set(env: Mapping[str, str], name: str) -> str | None:
    return next((each for each in (name, name.upper()) if env.get(each, "").strip()), None)
