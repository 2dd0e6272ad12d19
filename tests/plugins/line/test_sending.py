"""What a message looks like on LINE: texts, cards, pictures, links and the loading indicator."""

import asyncio

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gateway.api import POSSIBLE_REPEAT, Button, Refused, in_rows
from gateway_line import outbound
from tests.plugins.line.bot import PNG, Bot
from tests.support import line_rules
from tests.support.chat_inlet import outgoing
from tests.support.line_schema import check_request
from tests.support.proxy import Proxy, use_variables

ALLOW = ((Button("Allow", "/allow"),),)
RUNS = st.tuples(
    st.sampled_from(
        ["a", "word ", "😀", "👨‍👩‍👧", "日本語", "x\n", "y\n\n", '"', "https://e.org "]
    ),
    st.sampled_from([1, 299, 750, 1500, 2450, 5001]),
)


def text_of(runs):
    return "".join(piece * (length // len(piece) or 1) for piece, length in runs)


@settings(deadline=None, database=None, max_examples=40)
@given(
    st.lists(RUNS, min_size=1, max_size=4).map(text_of),
    st.lists(st.sampled_from(["OK", "😀" * 41, "long " * 70]), max_size=25),
)
@example("😀" * 1500, ["😀" * 301] * 25)
@example("😀" * 7500, ["OK"])
def test_nothing_is_lost_or_over_a_limit_even_with_a_mark_and_a_button_more(markdown, labels):
    buttons = in_rows([Button(label, "/" + "x" * 63) for label in labels], 5)
    shown = ""
    for part in outbound.render(markdown):
        building = outbound.objects(outgoing(part, buttons=buttons), port=None)
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            objects = runner.run(building)
        fullest = outbound.with_fetch_button(outbound.marked(objects))
        check_request("ReplyMessageRequest", {"replyToken": "token", "messages": fullest})
        readings = [line_rules.read(each, "message") for each in fullest]
        assert sum(len(reading.buttons) for reading in readings) == len(labels)
        assert readings[-1].lines[0].endswith(POSSIBLE_REPEAT)
        texts = [each for each in objects if each["type"] == "text"] or objects
        shown += "".join(line_rules.read(each, "message").lines[0] for each in texts)
    assert "".join(shown.split()) == "".join(markdown.split())


async def test_text_with_an_address_comes_before_its_card_in_one_push(api, bot):
    [part] = bot.channel.render("```\ncurl https://example.org\n```")
    await bot.send(outgoing(part, buttons=ALLOW))
    text, card = bot.shown()
    assert (text.text, text.buttons, api.used) == (part.text, (), 1)
    assert (card.text, card.buttons[0].data) == ("curl https://example.org", "/allow")


async def test_buttons_share_a_row_only_if_their_labels_fit(bot):
    rows = [
        ("Allow", "Deny"),
        ("Allow for session", "Always"),
        ("このまま続けてください", "やめる"),
    ]
    await bot.send("card", buttons=tuple(tuple(Button(x, "/x") for x in row) for row in rows))
    footer = bot.shown()[0].extra["object"]["contents"]["footer"]
    assert [len(row["contents"]) for row in footer["contents"]] == [2, 1, 1, 1, 1]


@pytest.mark.parametrize(
    ("name", "data", "kind"),
    [
        ("図 #1.png", PNG.ljust(1_000_000), "photo"),
        ("large.png", PNG.ljust(1_000_001), "document"),
        ("not a picture.png", b"words", "document"),
        ("100% a?b&c\n(1).txt", b"", "document"),
    ],
    ids=["small", "large", "false", "odd name"],
)
async def test_a_small_picture_is_shown_and_any_other_file_is_a_link(
    bot, tmp_path, name, data, kind
):
    (file := tmp_path / name).write_bytes(data)
    await bot.send(await bot.lose(outgoing(file=file), "push", arrives=True))
    [message] = bot.shown()
    assert [(a.kind, a.name, a.data) for a in message.attachments] == [(kind, name, data)]
    assert len(message.text.splitlines()) == (0 if kind == "photo" else 3)


async def test_a_picture_without_https_is_a_link_and_without_any_address_is_refused(bot, tmp_path):
    (file := tmp_path / "dot.png").write_bytes(PNG)
    bot.use_public_url("http://bot.example.org")
    await bot.send("", file=file)
    assert "\nhttp://bot.example.org/files/" in bot.shown()[0].text
    bot.use_public_url(None)
    with pytest.raises(Refused, match="public_url"):
        await bot.send("", file=file)


async def test_the_loading_indicator_shows_in_a_direct_chat_only(api, bot):
    for chat in (bot.dm, api.group(), api.room()):
        await bot.channel.typing(chat)
    [call] = api.calls
    assert api.is_typing(bot.dm)
    assert call.params["loadingSeconds"] > bot.channel.limits.typing_every


@pytest.mark.parametrize("scheme", ["http", "socks5"])
async def test_every_connection_to_line_takes_the_proxy(api, scheme, monkeypatch, tmp_path):
    loop, ports = asyncio.get_running_loop(), []
    connect = loop.sock_connect
    monkeypatch.setattr(loop, "sock_connect", lambda s, to: ports.append(to[1]) or connect(s, to))
    async with Proxy(api.url) as proxy, Bot(api, tmp_path).serving() as bot:
        use_variables(monkeypatch, ALL_PROXY=f"{scheme}://{proxy.address}")
        api.user_sends_file(bot.dm, "a.txt", b"words")
        [file] = (await bot.received())[0].attachments
        await bot.channel.download(file, tmp_path / "copy")
        await bot.send("hello")
    assert ((tmp_path / "copy").read_bytes(), bot.sent()) == (b"words", [("reply", "hello")])
    # Only the proxy itself has connected to LINE.
    assert 0 < sum(api.url.endswith(f":{port}") for port in ports) <= len(proxy.requests)
