"""The words and files of incoming messages."""

from dataclasses import replace

import pytest

from gateway.api import Refused
from tests.support.chat_inlet import running
from tests.support.slack_api import SlackAPI
from tests.support.slack_bot import acknowledged, first_run


async def test_text_arrives_as_it_was_typed(api, channel, inlet):
    typed = {
        f"{api.mention} ask <@{api.person(1)}> or <@U0GONE>": "ask @User 2 or @U0GONE",
        "<#C1|general> <!here> <!subteam^S1|@team>": "#general @here @team",
        "<http://setup.py|setup.py> <mailto:a@b.org|a@b.org>": "setup.py a@b.org",
        "<https://a.org/?x&amp;y> <https://b.org|docs>": "https://a.org/?x&y docs (https://b.org)",
        "a &lt;b&gt; &amp;&amp; &amp;lt; &lt;@U1&gt;": "a <b> && &lt; <@U1>",
        "!stop": "/stop",
        "!!compact now": "//compact now",
        "!important is overriding my CSS": "!important is overriding my CSS",
        "!stpo": "/stpo",
        "!deploy it": "/deploy it",
        "!!! wow": "!!! wow",
        "![a](b) !stop": "![a](b) !stop",
    }
    inlet.skills_by_chat[api.dm()] = {"deploy": "Ship it"}
    async with running(channel, inlet):
        for text in typed:
            api.user_says(api.dm(), text)
        await acknowledged(api)
    assert inlet.distinct == [*typed.values()]
    assert {message.sender.name for message in inlet.messages} == {"User 1"}


async def test_a_forward_follows_its_comment_and_is_no_command(api, channel, inlet):
    original = api.user_sends_file(api.group(), "a.txt", b"a", caption="!stop")
    async with running(channel, inlet):
        api.user_forwards(api.dm(), original, "see this")
        api.user_forwards(api.dm(), "a &lt; b")
        await acknowledged(api)
    assert inlet.distinct == ["see this", "!stop", "a < b"]
    forward = await inlet.got("!stop")
    assert (forward.forwarded_from, forward.attachments[0].name) == ("User 1", "a.txt")


async def test_files_have_their_kinds_and_one_kept_elsewhere_is_unreadable(api, channel, inlet):
    await first_run(channel, inlet, api)
    for name, kind in (("clip.mp4", "voice"), ("a.png", "photo"), ("a.mp3", "document")):
        api.user_sends_file(api.dm(), name, b"data", kind=kind, caption=name)
    external = api.user_sends_file(api.dm(), "sheet", b"data", caption="sheet")
    api.files[external.attachments[0].id].external = True
    api.user_forwards(api.dm(), external)
    async with running(channel, inlet):
        api.user_says(api.dm(), "end")
        await inlet.got("end")
    assert [([file.kind for file in m.attachments], m.unreadable) for m in inlet.messages[:5]] == [
        (["voice"], False),
        (["image"], False),
        (["file"], False),
        ([], True),
        ([], True),
    ]


@pytest.mark.parametrize("name", ["notes.txt", "page.html"])
async def test_the_login_page_is_not_taken_for_the_file(api, channel, inlet, tmp_path, name):
    async with running(channel, inlet):
        api.user_sends_file(api.dm(), name, b"<p>words</p>", caption="look")
        [file] = (await inlet.got("look")).attachments
    await channel.download(file, tmp_path / name)
    api.scopes.remove("files:read")
    with pytest.raises(Refused, match="files:read"):
        await channel.download(file, tmp_path / name)
    assert (tmp_path / name).read_bytes() == b"<p>words</p>"


async def test_the_token_goes_to_no_other_server(api, channel, inlet, tmp_path):
    async with running(channel, inlet):
        api.user_sends_file(api.dm(), "a.txt", b"words", caption="look")
        [file] = (await inlet.got("look")).attachments
    async with SlackAPI() as other:
        other.files = api.files  # It serves them to whoever brings the token.
        for origin in (other.origin, other.origin.replace("127.0.0.1", "localhost")):
            elsewhere = replace(file, ref=file.ref.replace(api.origin, origin))
            with pytest.raises(Refused, match="not kept by Slack"):
                await channel.download(elsewhere, tmp_path / "copy")
        assert other.calls == []
        api.files_moved_to = other.origin
        with pytest.raises(Refused, match="login page"):
            await channel.download(file, tmp_path / "copy")
        assert len(other.calls) == 1
