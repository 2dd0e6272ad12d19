import asyncio

import pytest

from gateway.testing import Call, ChatMessage, eventually
from gateway.testing.chat_platform import ChatView
from gateway.testing.model_index import Scripts


async def test_a_wait_that_fails_says_for_what_and_what_there_was():
    with pytest.raises(AssertionError, match=r"^waited 0 s for tea; the pot is empty$"):
        await eventually(lambda: None, "tea", timeout=0, state=lambda: "the pot is empty")


async def test_a_probes_own_timeout_is_not_taken_for_the_waits():
    async def probe():
        raise TimeoutError("the probe's")

    with pytest.raises(TimeoutError, match="the probe's"):
        await eventually(probe)


async def test_waits_share_an_event_and_look_only_when_it_is_set():
    changed, items, looks = asyncio.Event(), [], []

    def has(count):
        looks.append(count)
        return items[count - 1 :]

    one, two = (
        asyncio.create_task(eventually(lambda n=n: has(n), changed=changed)) for n in (1, 2)
    )
    await asyncio.sleep(0)
    for item, wait in (("a", one), ("b", two)):
        items.append(item)
        changed.set()
        assert await wait == [item]
    assert looks == [1, 2, 1, 2, 2]


async def test_an_async_probe_does_not_miss_a_change_that_comes_while_it_runs():
    changed, results = asyncio.Event(), iter([None, "found"])

    async def probe():
        changed.set()
        return next(results)

    assert await eventually(probe, changed=changed) == "found"


def test_a_search_finds_the_newest_and_follows_edits_and_deletions():
    view = ChatView()
    for number, text in enumerate(["tea", "tea", "water"]):
        view.add(ChatMessage(text, {}, False, at=number, id=str(number)))
    assert view.search(lambda message: message.text == "tea")().id == "1"

    juice = view.search(lambda message: message.text == "juice")
    assert juice() is None
    view.edit("2", "juice", {})
    view.delete("2")
    assert juice() is None
    view.edit("1", "juice", {})
    view.edit("0", "juice", {})
    assert juice().id == "1"


@pytest.mark.parametrize(
    ("text", "cue"),
    [("cue-1, cue-2", "cue-2"), ("cue-2, cue-1", "cue-1"), ("cue-12.", "cue-12"), ("cue-", None)],
)
def test_the_last_cue_in_a_text_wins_and_then_the_longest(text, cue):
    scripts = Scripts()
    for known in ("cue-1", "cue-12", "cue-2"):
        scripts.add(known, ())
    assert scripts.last_cue_in(text) == cue


async def test_the_model_forgets_calls_that_a_test_has_cleared(model):
    old, new = (Call("/", {}, {}, 0, [], text, [], 0, False, "cue") for text in ("old", "new"))
    model.calls.append(old)
    assert await model.wait_for("cue") is old
    model.calls.clear()
    model.calls.append(new)
    assert model.calls_for("cue") == [new]
    with pytest.raises(TimeoutError, match="request 2 for 'cue'"):
        await model.wait_for("cue", 2, timeout=0)
