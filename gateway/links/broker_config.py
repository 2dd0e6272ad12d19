"""The config of a nats-server that serves one fleet."""

import json
from collections.abc import Mapping
from urllib.parse import urlsplit

from gateway.config.machines import is_loopback
from gateway.links.subjects import Subjects

_DEFAULT_PORT = 4222


def broker_config(
    url: str, gateway_key: str, machine_keys: Mapping[str, str], tls_cert: str, tls_key: str
) -> str:
    address = urlsplit(url)
    host = (address.hostname or "").replace("localhost", "127.0.0.1")
    lines = [
        "# Written by `gateway machines broker-config`. It holds no secret.",
        "# Whoever controls this broker has a shell on every machine.",
        f'host: "{host if is_loopback(address.hostname) else "0.0.0.0"}"',
        f"port: {address.port or _DEFAULT_PORT}",
        'ping_interval: "10s"',
    ]
    if address.scheme == "tls":
        cert, key = (json.dumps(path, ensure_ascii=False) for path in (tls_cert, tls_key))
        lines += ["tls {", f"  cert_file: {cert}", f"  key_file: {key}", "  timeout: 5", "}"]
    lines += ["authorization {", "  timeout: 10", "  users: ["]
    lines += _user("The gateway", gateway_key, publish="down.>", subscribe="up.>")
    for machine, key in machine_keys.items():
        own = Subjects(machine, key)
        lines += _user(f"The machine {machine}", key, publish=own.up(">"), subscribe=own.down(">"))
    return "\n".join([*lines, "  ]", "}", ""])


def _user(who: str, key: str, *, publish: str, subscribe: str) -> list[str]:
    return [
        f"    # {who}",
        "    {",
        f'      nkey: "{key}"',
        "      permissions {",
        f'        publish {{ allow: ["{publish}"] }}',
        f'        subscribe {{ allow: ["{subscribe}"] }}',
        "      }",
        "    }",
    ]
