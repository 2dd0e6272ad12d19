"""Look-ups for the scripted model, which cost the same however many cues and calls there are."""

from collections import defaultdict

from gateway.testing.model_script import Call, Step


class Scripts:
    """The steps to play for each cue."""

    def __init__(self) -> None:
        self.steps: dict[str, tuple[Step, ...]] = {}
        self._cue_lengths: defaultdict[str, set[int]] = defaultdict(set)  # By first character.

    def add(self, cue: str, steps: tuple[Step, ...]) -> None:
        self.steps[cue] = steps
        self._cue_lengths[cue[:1]].add(len(cue))

    def last_cue_in(self, text: str) -> str | None:
        """The cue that begins latest in ``text``, and the longest of those that begin there."""
        for start in range(len(text), -1, -1):
            if lengths := self._cue_lengths.get(text[start : start + 1]):
                candidates = (text[start : start + length] for length in lengths)
                if cues := [cue for cue in candidates if cue in self.steps]:
                    return max(cues, key=len)
        return None


class CallIndex:
    """The calls of each cue. It follows `ModelAPI.calls`, a public list that a test may clear."""

    def __init__(self) -> None:
        self._by_cue: defaultdict[tuple[str | None, bool], list[Call]] = defaultdict(list)
        self._count = 0
        self._last: Call | None = None

    def find(self, calls: list[Call], cue: str, notification: bool) -> list[Call]:
        if self._count and (len(calls) < self._count or calls[self._count - 1] is not self._last):
            self._by_cue.clear()
            self._count = 0
        for call in calls[self._count :]:
            self._by_cue[call.cue, call.notification].append(call)
            self._count, self._last = self._count + 1, call
        return self._by_cue[cue, notification]
