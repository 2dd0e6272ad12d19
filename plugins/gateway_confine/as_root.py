"""What a sandbox needs besides if root starts it.

Even with no capabilities root may write to /proc/sys, where some settings name a program that the
kernel runs outside any sandbox. srt has no setting for /proc, but lets us name its bwrap.
"""

import os
import sys

from gateway.api import SandboxSpec

_BWRAP = """\
#!/bin/sh
added=
for word; do
    shift
    if [ "$word" = -- ] && [ ! "$added" ]; then added=1; set -- "$@" --remount-ro /proc; fi
    set -- "$@" "$word"
done
exec bwrap "$@"
"""


def settings(spec: SandboxSpec) -> dict[str, object]:
    """Further keys of srt's settings file. Blocks."""
    if os.geteuid() != 0 or sys.platform != "linux":
        return {}
    script = spec.scratch / "bwrap"
    script.write_text(_BWRAP)
    script.chmod(0o700)
    return {"bwrapPath": str(script)}
