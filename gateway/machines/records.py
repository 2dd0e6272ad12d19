"""What the store keeps about other machines, so that it is known while they are out of reach."""

import secrets
import time
from collections.abc import Iterable
from dataclasses import replace
from sqlite3 import Connection

from gateway.base import serial
from gateway.config.machines import MachineInfo
from gateway.store import values

# The owners of these values in the store.
_GATEWAY, _KNOWN = "gateway", "machines"
_FORGOTTEN, _STOP_OWED = "forgotten machines", "machines to stop"
_STOPPED, _FAILED_STOPS = "stopped machines", "failed stops of machines"


def gateway_id(db: Connection) -> str:
    """By this a machine tells gateways apart. The first call writes."""
    if not values.get(db, _GATEWAY, "id"):
        values.put(db, _GATEWAY, "id", secrets.token_hex(4))
    return str(values.get(db, _GATEWAY, "id"))


def known(db: Connection) -> list[MachineInfo]:
    """Those that have ever been reached."""
    return [serial.load(MachineInfo, text) for text in values.of(db, _KNOWN).values()]


def save(db: Connection, info: MachineInfo) -> None:
    """It has been reached, so from now on something may run there."""
    values.put(db, _KNOWN, info.name, serial.dump(replace(info, environment={})))
    values.put(db, _STOPPED, info.name, None)


def in_use(db: Connection) -> set[str]:
    """Those on which something may run: reached since their last stop, and not forgotten."""
    return values.of(db, _KNOWN).keys() - values.of(db, _STOPPED).keys() - forgotten(db)


def forgotten(db: Connection) -> set[str]:
    return set(values.of(db, _FORGOTTEN))


def set_forgotten(db: Connection, name: str, is_forgotten: bool) -> None:
    values.put(db, _FORGOTTEN, name, is_forgotten or None)


def owed_a_stop(db: Connection) -> set[str]:
    """Those whose host `gateway stop` has yet to end."""
    return set(values.of(db, _STOP_OWED))


def set_stop_owed(db: Connection, name: str, owed: bool) -> None:
    values.put(db, _STOP_OWED, name, owed or None)


def owe_stops(db: Connection, names: Iterable[str] | None = None) -> None:
    """By default, to all that are in use."""
    for name in in_use(db) if names is None else names:
        set_stop_owed(db, name, True)


def set_stopped(db: Connection, name: str) -> None:
    set_stop_owed(db, name, False)
    values.put(db, _STOPPED, name, True)


def set_stop_failed(db: Connection, name: str, why: str) -> None:
    set_stop_owed(db, name, True)
    values.put(db, _FAILED_STOPS, name, [time.time(), why])


def failed_stops(db: Connection, since: float) -> dict[str, str]:
    """By machine, why an attempt since then has failed."""
    return {name: why for name, (at, why) in values.of(db, _FAILED_STOPS).items() if at >= since}
