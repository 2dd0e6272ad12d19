"""A copy of the package, whose host a test can change as an update would."""

import shutil
from pathlib import Path

import gateway


class PackageCopy:
    def __init__(self, root: Path) -> None:
        self.root = root
        drafts = shutil.ignore_patterns("*.pyc.*")  # Another test's Python is about to rename them.
        shutil.copytree(Path(gateway.__file__).parent, root / "gateway", ignore=drafts)
        self._changes = 0

    def update(self, code: str = "") -> None:
        """Give the host another build, which runs `code` before anything else."""
        self._changes += 1
        # Python tells a stale .pyc by a file's size and its time in whole seconds.
        padding = "#" * self._changes
        (self.root / "gateway/host/__init__.py").write_text(f"{code}\n{padding}\n")
