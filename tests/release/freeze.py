"""`python -m tests.release.freeze CHECKOUT FOLDER`: freeze a release into tests/release/FOLDER.

CHECKOUT has the release's source, installed in its own `.venv`. `record` runs in that Python, so
that every `gateway` it imports or starts is the release's.
"""

import argparse
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
# Appended, so that this environment lends only what the release's lacks: pytest and Claude Code.
RECORD = f"""
import runpy, sys
sys.path.append({sysconfig.get_path("purelib")!r})
runpy.run_module("tests.release.record", run_name="__main__")
"""


def freeze(checkout, folder):
    private = checkout / "tests" / "release" / "private.py"
    with tempfile.TemporaryDirectory() as scratch:
        tests = Path(scratch, "tests")
        shutil.copytree(HERE, tests / "release", ignore=shutil.ignore_patterns("format-*"))
        for shared in ("__init__.py", "agents", "support"):
            (tests / shared).symlink_to(HERE.parent / shared)
        shutil.copy(
            private if private.exists() else folder / "private.py", tests / "release" / "private.py"
        )
        folder.mkdir(exist_ok=True)
        python = checkout / ".venv" / "bin" / "python"
        return subprocess.call([python, "-B", "-c", RECORD, checkout, folder], cwd=scratch)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("folder", help="such as format-2")
    arguments = parser.parse_args()
    sys.exit(freeze(arguments.checkout.absolute(), HERE / arguments.folder))
