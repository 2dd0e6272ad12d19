"""How long a memory search takes, beside reading every note. docs/memory.md gives the method.

python benchmarks/memory_search.py [--notes 10000] [--searches 300]
"""

import argparse
import asyncio
import itertools
import platform
import random
import sqlite3
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gateway_memory.store import Store

VOCABULARY = 20_000
BASELINE_RUNS = 5


class Language:
    """Made-up words whose frequencies follow Zipf's law. The 50 commonest are English fillers."""

    def __init__(self, chance: random.Random) -> None:
        fillers = (
            "the of and to a in is that for it as was with be by on he i this are or his from at "
            "which but have an had they you were their we can her has there been if when will "
            "would who so she what do about"
        )
        syllables = [a + b for a in "bdfgklmnprtvz" for b in "aiou"]
        coined = ["".join(parts) for parts in itertools.product(syllables, repeat=3)]
        self.fillers = fillers.split()
        self._chance = chance
        self._words = self.fillers + chance.sample(coined, VOCABULARY - len(self.fillers))
        self._weights = list(itertools.accumulate(1 / rank for rank in range(1, VOCABULARY + 1)))

    def words(self, count: int) -> list[str]:
        return self._chance.choices(self._words, cum_weights=self._weights, k=count)

    def note(self) -> str:
        sentences = range(self._chance.randint(4, 20))
        return " ".join(" ".join(self.words(12)).capitalize() + "." for _ in sentences)

    def question(self, note: str) -> str:
        """Four of the note's words, as often as they occur in it, and two from anywhere."""
        own = [w for w in note.lower().replace(".", "").split() if w not in self.fillers]
        return f"What did we do about {' '.join(self._chance.sample(own, 4) + self.words(2))}?"


@contextmanager
def timed(into: list[float]) -> Iterator[None]:
    began = time.perf_counter()
    yield
    into.append((time.perf_counter() - began) * 1000)


def read_everything(root: Path, question: str) -> list[Path]:
    """The baseline: no index, so each search reads each note and counts the words it holds."""
    wanted = question.lower().rstrip("?").split()[5:]
    texts = ((file, file.read_text().lower()) for file in root.rglob("*.md"))
    scores = {file: sum(word in text for word in wanted) for file, text in texts}
    return sorted(scores, key=scores.__getitem__, reverse=True)[:8]


def write_notes(root: Path, language: Language, count: int) -> list[Path]:
    files = [root / ("main" if n % 5 else "shared") / f"note-{n}.md" for n in range(count)]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(language.note())
    return files


async def measure(state_dir: Path, notes: int, searches: int) -> None:
    chance = random.Random(1)
    language, root = Language(chance), state_dir / "memory"
    files = write_notes(root, language, notes)
    cold, restarted, plain, edited, baseline = ([] for _ in range(5))

    for first_search in (cold, restarted):
        store = Store(state_dir, core_budget=4000)
        with timed(first_search):
            await store.search("main", "all", "anything", 8)

    found = seen = 0
    for file in chance.choices(files, k=searches):
        question = language.question(file.read_text())
        with timed(plain):
            hits = await store.search("main", "all", question, 8)
        found += file.stem in [hit.note.name for hit in hits]
    for file in chance.choices(files, k=searches):
        text = language.note()
        file.write_text(text)
        question = language.question(text)
        with timed(edited):
            hits = await store.search("main", "all", question, 8)
        seen += file.stem in [hit.note.name for hit in hits]
    for file in chance.choices(files, k=BASELINE_RUNS):
        question = language.question(file.read_text())
        with timed(baseline):
            read_everything(root, question)
    store.close()

    versions = f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}"
    print(f"{notes:,} notes; {platform.system()}, {versions}")
    for label, times, right in (("search", plain, found), ("search after an edit", edited, seen)):
        median, slow = statistics.median(times), statistics.quantiles(times, n=20)[-1]
        ratio = statistics.median(baseline) / median
        print(
            f"{label:<30}median {median:6.1f} ms, 95th percentile {slow:.1f} ms, "
            f"baseline/median {ratio:.0f}, its note found {right} of {searches} times"
        )
    print(f"{'baseline: read every note':<30}median {statistics.median(baseline):6.1f} ms")
    print(f"{'first search, no index':<30}{cold[0]:13.0f} ms")
    print(f"{'first search after a restart':<30}{restarted[0]:13.0f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--notes", type=int, default=10_000)
    parser.add_argument("--searches", type=int, default=300)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(measure(Path(scratch), arguments.notes, arguments.searches))
