"""Every kind of message, from the wire to what the gateway is handed."""

import pytest

from gateway.api import Quote
from gateway.testing import eventually
from gateway_discord import inbound
from gateway_discord.inbound import BotIdentity, Chat
from tests.support.chat_inlet import running

PICTURE = {"url": "https://elsewhere.test/a.png", "proxy_url": "https://media.test/1/a.png?ex=1"}
EMBED = {
    "author": {"name": "CI"},
    "title": "Build failed",
    "url": "https://ci.test/1",
    "description": "/stop",
    "fields": [{"name": "Branch", "value": "main"}],
    "footer": {"text": "runner 3"},
    "image": PICTURE,
}
SECTION = {
    "type": 9,
    "components": [{"type": 10, "content": "Disk is full"}],
    "accessory": {"type": 2, "label": "Graph", "url": "https://ci.test/2"},
}
GALLERY = {"type": 12, "items": [{"media": PICTURE, "description": "usage"}]}
ROW = {"type": 1, "components": [{"type": 2, "label": "Mute", "custom_id": "m"}]}
CARDS = [
    (
        {"content": "alert", "embeds": [EMBED]},
        "alert\nCI\n[Build failed](https://ci.test/1)\n/stop\nBranch: main\nrunner 3",
    ),
    (
        {"components": [{"type": 17, "components": [SECTION, {"type": 14}, GALLERY, ROW]}]},
        "Disk is full\n[Graph](https://ci.test/2)\nusage\n[Mute]",
    ),
]


def wire(**fields):
    return {"id": "1", "type": 0, "author": {"id": "1", "username": "writer"}} | fields


def read(**fields):
    assert inbound.is_from_person(wire(**fields))
    return inbound.incoming(wire(**fields), Chat("1"), BotIdentity("9"), {"stop"})


def forward_of(card):
    return {"message_reference": {"type": 1}, "message_snapshots": [{"message": card}]}


@pytest.mark.parametrize(("card", "text"), CARDS)
def test_a_card_is_whole_when_forwarded_or_quoted(card, text):
    forward = read(**forward_of(card))
    assert forward.forwarded_from and not forward.unreadable
    for holder in (
        forward,
        read(content="why?", referenced_message=wire(**card)).quote,
        read(content="why?", referenced_message=wire(**forward_of(card))).quote,
    ):
        assert holder.text == text
        assert [(f.ref, f.name) for f in holder.attachments] == [(PICTURE["proxy_url"], "a.png")]


def test_only_discords_copy_of_a_picture_is_fetched():
    message = read(**forward_of({"embeds": [{"image": {"url": PICTURE["url"]}}]}))
    assert PICTURE["url"] in message.text and not message.attachments


def test_the_preview_of_a_persons_own_link_is_not_their_words():
    assert read(content="see this", embeds=[EMBED]).text == "see this"


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ({"activity": {"type": 1}}, ""),
        ({"type": 999}, ""),
        (forward_of({}), ""),
        (forward_of({"content": "kept", "components": [{"type": 99}]}), "kept"),
        ({"content": "kept", "poll": {"answers": 1}}, "kept"),
        ({"content": "kept", "mentions": [{"id": "5"}]}, "kept"),
        ({"content": "kept", "message_snapshots": ["a new shape"]}, "kept"),
    ],
)
def test_what_cannot_be_read_is_marked(fields, text):
    message = read(**fields)
    assert (message.text, message.unreadable) == (text, True)


def test_joins_and_pins_are_nobodys_words_and_a_bare_mention_is_readable():
    assert not any(inbound.is_from_person(wire(type=kind)) for kind in (6, 7, 18, 21))
    assert not read(content="<@9>").unreadable


def test_a_reply_to_a_deleted_message_says_so():
    assert "deleted" in read(type=19, content="this", referenced_message=None).quote.text


def test_a_quoted_message_of_a_new_shape_costs_only_the_quote():
    message = read(content="this", referenced_message=wire(author={"id": "9"}))
    assert (message.text, message.addressed, message.quote) == ("this", True, inbound.UNAVAILABLE)


def test_a_cards_file_has_its_size_so_that_a_huge_one_is_not_fetched():
    component = {"type": 13, "file": PICTURE, "name": "dump.bin", "size": 2**29}
    (file,) = read(**forward_of({"components": [component]})).attachments
    assert (file.name, file.size) == ("dump.bin", 2**29)


def test_a_file_keeps_the_name_that_discord_moves_to_its_title():
    file = {"url": "https://media.test/1", "filename": "3f2a.csv", "title": "季度报告"}
    assert read(attachments=[file]).attachments[0].name == "季度报告.csv"


async def test_a_thread_brings_the_message_that_it_was_opened_on(api, channel, inlet):
    group = api.group()
    async with running(channel, inlet):
        report = api.user_says(group, "login is broken", user_id=7)
        for text in ("one", "two"):
            api.user_says(group, f"{api.mention} {text}", thread_id=report.id)
        assert (await inlet.got("two")).starter == Quote("user7", "login is broken")
        assert sum(call.method == "getMessage" for call in api.calls) == 1

        api.fail_next("getMessage", 503)
        api.user_says(group, f"{api.mention} unlucky", thread_id=77)
        assert "cannot read" in (await inlet.got("unlucky")).starter.text
        api.user_says(group, f"{api.mention} on no message", thread_id=77)
        assert (await inlet.got("on no message")).starter is None


async def test_a_slash_command_that_prompts_brings_it_too(api, channel, inlet):
    async with running(channel, inlet):
        report = api.user_says(api.group(), "login is broken", user_id=7)
        await eventually(lambda: api.commands, "the commands to be registered")
        api.user_command(api.group(), "queue", {"text": "fix it"}, thread_id=report.id)
        assert (await inlet.got("fix it")).starter == Quote("user7", "login is broken")
