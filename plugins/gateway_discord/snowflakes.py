"""Discord's ids, which hold the time at which they were made."""

_EPOCH = 1_420_070_400


def snowflake(at: float) -> int:
    """The greatest id that Discord could have made by this time."""
    return (int((at - _EPOCH) * 1000) + 1 << 22) - 1


def created_at(snowflake: str) -> float:
    """The time at which Discord made this id."""
    return (int(snowflake) >> 22) / 1000 + _EPOCH
