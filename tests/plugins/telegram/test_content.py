"""Every kind of message, from the wire to what the gateway is handed."""

import pytest
from telegram import User

from gateway.api import Quote
from gateway_telegram import inbound

ME = User(9, "Bot", True, username="the_bot")
PERSON = {"id": 1, "is_bot": False, "first_name": "Writer"}
GROUP = {"id": -5, "type": "supergroup", "title": "Team"}
PHOTO = [{"file_id": "p", "file_unique_id": "p", "width": 9, "height": 9}]
FILE = {"file_id": "f", "file_unique_id": "f", "file_name": "a.log"}
ORIGIN = {"type": "hidden_user", "date": 1, "sender_user_name": "Author"}


def wire(**fields):
    chat = {"id": 1, "type": "private"}
    return {"message_id": 2, "date": 1000, "chat": chat, "from": PERSON} | fields


def read(kind="message", **fields):
    return inbound.read({"update_id": 1, kind: wire(**fields)}, ME, {"stop"})[1]


def rich(*blocks):
    return {"rich_message": {"blocks": list(blocks)}}


def typed(kind, text=None, **fields):
    return {"type": kind, **({} if text is None else {"text": text}), **fields}


def paragraph(*text):
    return typed("paragraph", list(text))


def item(*blocks, **fields):
    return {"label": "•", "blocks": list(blocks)} | fields


@pytest.mark.parametrize(
    ("block", "text"),
    [
        (typed("heading", "Plan", size=2), "## Plan"),
        (paragraph("a ", typed("bold", ["b ", typed("italic", "c")])), "a **b *c***"),
        (paragraph(typed("url", "docs", url="https://a.org/")), "[docs](https://a.org/)"),
        (paragraph(typed("code", typed("bold", "x")), typed("superscript", "2")), "`x`^(2)"),
        (paragraph(typed("custom_emoji", alternative_text="🙂"), typed("anchor")), "🙂"),
        (paragraph(typed("mathematical_expression", expression="x")), "$x$"),
        (paragraph(typed("mention", "@other", username="other")), "@other"),
        (paragraph(typed("next_years_style", "kept")), "kept"),
        (typed("pre", ["if a:\n", typed("bold", "  b")], language="py"), "```py\nif a:\n  b\n```"),
        (typed("blockquote", blocks=[paragraph("/stop")], credit="Poet"), "> /stop\n> — Poet"),
        (typed("details", summary="More", blocks=[typed("footer", "end")]), "More\nend"),
        (typed("map", location={"latitude": 1, "longitude": 2}), "[Location: 1, 2]"),
        (typed("buttons", buttons=[{"text": "Go", "url": "https://a.org"}]), "[Go](https://a.org)"),
        (
            typed(
                "list",
                items=[
                    item(
                        paragraph("one"),
                        typed("list", items=[item(paragraph("in"), has_checkbox=True)]),
                        label="1.",
                        value=1,
                    )
                ],
            ),
            "1. one\n   - [ ] in",
        ),
        (
            typed(
                "table",
                caption="Sums",
                cells=[[{"text": "a", "rowspan": 2}, {"text": "b|c"}], [{"text": "d"}]],
            ),
            "| a | b\\|c |\n| --- | --- |\n|  | d |\nSums",
        ),
    ],
)
def test_a_rich_message_becomes_markdown(block, text):
    message = read(**rich(block))
    assert (message.text, message.unreadable) == (text, False)


def test_the_files_of_a_rich_message_are_attached():
    photo = typed("photo", photo=PHOTO, caption={"text": "the screen"})
    message = read(**rich(typed("collage", blocks=[photo, typed("document", document=FILE)])))
    assert message.text == "[photo.jpg]\nthe screen\n\n[a.log]"
    assert [(file.ref, file.kind) for file in message.attachments] == [
        ("p", "image"),
        ("f", "file"),
    ]


@pytest.mark.parametrize("block", [typed("hologram", data=1), typed("list"), "nonsense"])
def test_a_block_that_cannot_be_read_spares_the_others(block):
    message = read(**rich(block, paragraph("kept")))
    assert (message.text, message.unreadable) == ("kept", True)


@pytest.mark.parametrize(
    "mention",
    [typed("mention", "@The_Bot", username="The_Bot"), typed("text_mention", "B", user={"id": 9})],
)
def test_a_mention_in_a_rich_message_addresses_the_bot(mention):
    assert not read(chat=GROUP, **rich(paragraph("hi"))).addressed
    message = read(chat=GROUP, **rich(paragraph(typed("bold", mention), " hi")))
    assert (message.text, message.addressed) == ("hi", True)


def test_a_quoted_or_forwarded_card_is_whole():
    buttons = {"inline_keyboard": [[{"text": "Log", "url": "https://a.org/"}]]}
    card = {"reply_markup": buttons, **rich(paragraph("failed"), typed("photo", photo=PHOTO))}
    forward, quote = read(forward_origin=ORIGIN, **card), read(reply_to_message=wire(**card)).quote
    assert forward.text == quote.text == "failed\n\n[photo.jpg]\n[Log](https://a.org/)"
    assert forward.attachments == quote.attachments != ()


def test_a_reply_to_another_chat_or_to_an_unknown_kind():
    quote = read(text="this", external_reply={"origin": ORIGIN, "photo": PHOTO}).quote
    assert (quote.author, [file.ref for file in quote.attachments]) == ("Author", ["p"])
    assert quote.id is None
    quote = read(text="this", reply_to_message=wire(hologram={})).quote
    assert quote == Quote("Writer", "[A message that the bot cannot read]", id="2")


@pytest.mark.parametrize("fields", [{}, {"hologram": {"a": 1}}, {"hologram": 1, "effect_id": "1"}])
def test_an_unknown_kind_is_handed_over_as_unreadable(fields):
    assert read(**fields).unreadable


@pytest.mark.parametrize(
    "fields",
    [
        {"new_chat_members": [PERSON], "new_chat_member": PERSON},
        {"pinned_message": wire(text="a")},
        {"migrate_from_chat_id": -4},
        {"forum_topic_closed": {}},
        {"community_chat_joined": {}},
        {"text": "a post", "sender_chat": GROUP, "is_automatic_forward": True},
        {"text": "/stop@another_bot"},
    ],
)
def test_what_nobody_said_to_the_bot_is_left_out(fields):
    assert read(chat=GROUP, **fields) is None


def test_in_a_private_chat_no_command_is_another_bots():
    assert read(text="/start@another_bot hangs").text == "/start@another_bot hangs"


def test_a_damaged_message_keeps_its_mention_and_stays_a_forward():
    entities = [{"type": "mention", "offset": 0, "length": 8}]
    fields = {"text": "@the_bot /stop", "entities": entities, "forward_origin": {"type": "user"}}
    message = read(chat=GROUP, **fields)
    assert (message.addressed, message.forwarded_from, message.unreadable) == (
        True,
        "someone",
        True,
    )


def test_an_anonymous_admin_has_no_id():
    stand_in = {"id": 1087968824, "is_bot": True, "first_name": "Group"}
    assert read(chat=GROUP, text="hi", sender_chat=GROUP, **{"from": stand_in}).sender.id == ""


def test_edits_of_files_and_rich_text_count_and_a_very_late_one_is_old():
    assert read("edited_message", edit_date=1001, photo=PHOTO).sent_at == 1001
    assert read("edited_message", edit_date=1001, **rich(paragraph("a"))).revision
    assert read("edited_message", edit_date=10**7, text="deploy").sent_at == 1000
    assert read("edited_message", edit_date=1001, location={"latitude": 1, "longitude": 2}) is None


def test_a_caption_does_not_hide_what_it_belongs_to():
    unknown = read(caption="look", hologram={})
    assert (unknown.text, unknown.unreadable) == ("look", True)
    paid = read(caption="look", paid_media={"star_count": 1, "paid_media": []})
    assert (paid.text, paid.unreadable) == ("look\n[Paid media, which the bot cannot open]", False)


@pytest.mark.parametrize(
    "fields", [{"rich_message": {"blocks": 5}}, {"photo": [PHOTO[0] | {"width": None}]}]
)
def test_a_field_of_a_new_shape_costs_only_that_field(fields):
    message = read(caption="kept", **fields)
    assert (message.text, message.unreadable) == ("kept", True)


@pytest.mark.parametrize(
    ("text", "kind", "span", "typed_as"),
    [
        ("/file a/init.py", "italic", (8, 4), "/file a/__init__.py"),
        ("/sh a  b  c", "spoiler", (6, 3), "/sh a || b || c"),
        ("/sh ls", "bold", (0, 6), "/sh ls"),
        ("see init.py", "italic", (4, 4), "see init.py"),
    ],
)
def test_a_commands_argument_gets_back_the_marks_that_became_formatting(text, kind, span, typed_as):
    entity = {"type": kind, "offset": span[0], "length": span[1]}
    assert read(text=text, entities=[entity]).text == typed_as
