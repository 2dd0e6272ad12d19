"""What counts as a broken promise. Additions never do."""


def lost(old, new, path="$"):
    """The paths in the JSON data `old` that `new` lacks, or at which it differs."""
    if isinstance(old, dict) and isinstance(new, dict):
        missing = [f"{path}.{key} is gone" for key in old if key not in new]
        shared = [key for key in old if key in new]
        return missing + [p for key in shared for p in lost(old[key], new[key], f"{path}.{key}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [p for i, item in enumerate(old) for p in lost(item, new[i], f"{path}[{i}]")]
    return [] if old == new else [f"{path} was {old!r}, and is {new!r}"]


def broken(old, new):
    """The facts of `old` that `new` lacks, and what `new` newly requires of an old name."""
    gone = [f"no longer: {fact}" for fact in old - new if " requires " not in fact]
    demands = [fact for fact in new - old if " requires " in fact]
    demands = [fact for fact in demands if f"{fact.partition(' requires ')[0]} exists" in old]
    return sorted(gone + [f"newly: {fact}" for fact in demands])
