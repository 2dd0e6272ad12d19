"""HTTP keys as senders, so that what a key began ends with it, as a person's work does."""

from pydantic import SecretStr

from gateway.base.digests import digest
from gateway.config.model import HttpSettings
from gateway.contract.messages import Sender

_PREFIX = "key:"
ADMIN_KEY_ID = f"{_PREFIX}(admin)"


def is_key(sender: Sender) -> bool:
    return sender.id.startswith(_PREFIX)


def key_sender(name: str | None, secret: SecretStr) -> Sender:
    """Its one role changes with the secret, and is too short to confirm a guess of that."""
    roles = (digest(secret.get_secret_value().strip(), 5),)
    if name is None:
        return Sender(ADMIN_KEY_ID, "the operator", roles)
    return Sender(f"{_PREFIX}{name}", f"the key {name}", roles)


def ids_for(agent: str, http: HttpSettings | None) -> list[str]:
    """Of the limited keys that may use an agent."""
    scoped = http.keys if http else {}
    return [f"{_PREFIX}{name}" for name, key in scoped.items() if agent in key.agents]


def is_valid(key: Sender, http: HttpSettings | None, agent: str | None) -> bool:
    """Whether the config still has this key, and with `agent`, for that agent."""
    if not http:
        return False
    if scoped := http.keys.get(name := key.id.removeprefix(_PREFIX)):
        return key == key_sender(name, scoped.key) and agent in (None, *scoped.agents)
    return key == key_sender(None, http.admin_key)
