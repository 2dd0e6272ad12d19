"""Finding the message that a person replies to."""

import sqlite3

from gateway.contract.views import Address
from gateway.store import outbox, schema
from gateway.store.outbox import OutboxMessage


async def test_every_part_and_file_leads_to_its_message(delivery):
    file = await delivery.files.save("report.txt", b"data", "report")
    message = OutboxMessage("word " * 900, files=(file,), key="answer")
    await delivery.db.write(delivery.outbox.add, delivery.to, message, "0123456789")
    await delivery.deliver("another")

    ids = [shown.id for shown in delivery.chat.messages]
    *pieces, other = [await delivery.db.read(outbox.by_platform_id, delivery.to, i) for i in ids]
    assert len(pieces) >= 3
    assert {(entry.key, entry.session) for entry in pieces} == {("answer", "0123456789")}
    assert (other.message.text, other.session) == ("another", None)
    elsewhere = Address(delivery.to.channel, "another chat")
    assert not await delivery.db.read(outbox.by_platform_id, elsewhere, ids[0])


async def test_a_reply_may_come_before_the_platform_has_told_the_id(delivery):
    delivery.api.delay_next(delivery.api.SEND, 0.3, after_effect=True)
    await delivery.post(OutboxMessage("done", key="answer"))
    shown = await delivery.chat.sees("done")
    assert (await delivery.outbox.shown_as(delivery.to, shown.id)).key == "answer"


def test_an_answer_of_the_first_release_is_found_by_its_last_part():
    db, at = sqlite3.connect(":memory:"), Address("telegram", "1")
    db.row_factory = sqlite3.Row
    schema.migrate(db, schema.CORE, schema.core_migrations()[:1])
    outbox.add(db, "answer", at, OutboxMessage("done"), "0123456789")
    outbox.update(db, 1, state="sent", message="77")
    schema.migrate(db, schema.CORE, schema.core_migrations())
    assert outbox.by_platform_id(db, at, "77").session == "0123456789"
    db.close()
