"""What a platform refuses holds up nothing else, and the chat is told."""

import pytest

from gateway.api import Button
from gateway.store import outbox
from gateway.store.outbox import OutboxMessage
from gateway.testing import eventually

BUTTONS = ((Button("Allow", "/answer 0123456789 t allow"), Button("Go", "/go @0123456789")),)
TABLE = "\n".join(
    [
        "| service | " + " | ".join(f"region-number-{n}" for n in range(12)) + " |",
        "|---" * 13 + "|",
        *(f"|s{n}|" + "ok|" * 12 for n in range(300)),
    ]
)


def words(count):
    return [f"word{number:05}" for number in range(count)]


async def test_a_forbidden_file_is_named_and_the_rest_carries_on(delivery):
    files = tuple([await delivery.files.save(f"{name}.csv", b"a,b") for name in ("x", "y", "z")])
    delivery.forbid_files("y.csv")
    await delivery.deliver(OutboxMessage("here", files=files), "later")
    assert delivery.file_names == ["x.csv", "z.csv"]
    here, notice, later = delivery.texts
    assert (here, later) == ("here", "later") and notice.startswith("⚠️") and "y.csv" in notice

    del delivery.api._perform
    await delivery.db.write(outbox.retry, None)
    await delivery.deliver()
    assert delivery.file_names == ["x.csv", "z.csv", "y.csv"] and len(delivery.texts) == 3


async def test_an_upload_that_always_breaks_off_is_given_up(delivery):
    delivery.running.heard()
    delivery.refuse(lambda call: "Attachment(" in str(call.params), 502, "Bad Gateway")
    file = await delivery.files.save("big.bin", b"data")
    await delivery.post(OutboxMessage(files=(file,)), "later")
    await eventually(lambda: delivery.sender.wake(delivery.to) or "later" in delivery.texts)
    assert "big.bin" in delivery.texts[0]


async def test_long_text_goes_in_messages_where_files_are_forbidden(delivery):
    delivery.forbid_files()
    await delivery.deliver(" ".join(words(2000)), "later")
    assert " ".join(delivery.texts).split()[-2001:] == [*words(2000), "later"]
    assert not await delivery.failed()


async def test_so_many_messages_and_no_more(delivery):
    delivery.forbid_files()
    await delivery.deliver(" ".join(words(20_000)))
    assert len(delivery.texts) == 22 and "The rest of that text" in delivery.texts[-1]
    assert len(await delivery.failed()) == 1


async def test_a_table_is_measured_after_rendering(delivery):
    await delivery.deliver(TABLE)
    preview, file = delivery.chat.messages
    assert "s0" in preview.text and file.file == ("answer.md", TABLE.encode())


async def test_a_table_that_cannot_be_a_file_arrives_as_it_was_typed(delivery):
    delivery.forbid_files()
    await delivery.deliver(TABLE)
    assert len(delivery.texts) <= 10 and "|s299|" in delivery.texts[-1]


async def test_a_refused_message_gets_a_last_attempt(delivery):
    delivery.api.fail_next(delivery.api.SEND, 400)
    await delivery.deliver("the answer")
    assert delivery.texts == ["the answer"]


async def test_a_moderated_part_costs_no_other_part(delivery):
    delivery.moderate("word00500")
    await delivery.deliver(" ".join(words(1000)), "later")
    *parts, notice, later = delivery.texts
    assert "word00000" in parts[0] and "word00999" in parts[-1] and later == "later"
    assert notice.startswith("⚠️ The chat app refused part") and "gateway outbox" in notice
    assert not delivery.chat.shown("⚠️")[0].silent


async def test_a_refused_card_is_told_of_and_cannot_be_allowed_unseen(delivery):
    delivery.moderate("rude")
    await delivery.deliver(OutboxMessage("Run rude.sh?", BUTTONS))
    (notice,) = delivery.chat.messages
    assert "waiting for an approval" in notice.text and "/stop" in notice.text
    assert not notice.buttons and "/answer" not in notice.text


async def test_refused_buttons_become_commands_to_type(delivery):
    delivery.refuse(lambda call: "@012" in str(call.params), 400, "BUTTON_DATA_INVALID")
    await delivery.deliver(OutboxMessage("Run it?", BUTTONS))
    card, notice = delivery.texts
    assert card == "Run it?" and "/answer 0123456789 t allow" in notice and "/go" in notice


async def test_a_refused_notice_is_sent_again_without_what_it_quoted(delivery):
    delivery.moderate("rude")
    await delivery.deliver(OutboxMessage(files=(await delivery.files.save("rude.txt", b"x"),)))
    (notice,) = delivery.texts
    assert notice.startswith("⚠️ A message could not be delivered")


@pytest.mark.parametrize("delivery", ["telegram"], indirect=True)
async def test_a_failure_is_not_stored_without_its_notice(delivery):
    trigger = (
        "CREATE TRIGGER no_notice BEFORE INSERT ON outbox WHEN new.letter LIKE '%⚠️%'"
        " BEGIN SELECT raise(ABORT, 'no room'); END"
    )
    await delivery.db.write(lambda db: db.execute(trigger))
    delivery.moderate("rude")
    await delivery.post("rude")
    await eventually(lambda: delivery.db.problem, "a write to fail")
    assert not await delivery.failed()

    await delivery.db.write(lambda db: db.execute("DROP TRIGGER no_notice"))
    await delivery.chat.sees("⚠️")
    assert len(await delivery.failed()) == 1
