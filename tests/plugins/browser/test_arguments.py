import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from pydantic import ValidationError

from gateway.api import UserError
from gateway_browser.extension import BrowserExtension
from gateway_browser.params import BrowserParams
from gateway_browser.requirements import check
from gateway_browser.settings import BrowserSettings


@pytest.mark.parametrize(
    ("given", "opened"),
    [
        ("https://example.test/a?b#c", "https://example.test/a?b#c"),
        (" example.test ", "http://example.test"),
        ("localhost:3000/a", "http://localhost:3000/a"),
        ("[::1]:3000", "http://[::1]:3000"),
        ("About:Blank", "about:blank"),
    ],
)
def test_an_address_without_a_scheme_is_http(given, opened):
    assert BrowserParams(op="navigate", url=given).url == opened


@pytest.mark.parametrize(
    "url",
    [
        *("file:///notes.txt", "FILE:notes", "javascript:alert(1)", "data:text/html,a", "/notes"),
        *("about:version", "chrome://version", "view-source:http://a.test", "fi\tle:///notes"),
        *("", "http://", "http://[", "http://a.test\\@b.test"),
    ],
)
def test_only_http_https_and_about_blank_are_accepted(url):
    with pytest.raises(ValidationError):
        BrowserParams(op="navigate", url=url)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"op": "navigate"}, "needs url"),
        ({"op": "fill", "ref": "e1"}, "needs text"),
        ({"op": "click"}, "either ref or selector"),
        ({"op": "type", "text": "a", "ref": "e1"}, "takes no ref"),
        ({"op": "start", "name": "../other"}, "name"),
    ],
)
def test_incomplete_commands_are_explained(arguments, complaint):
    with pytest.raises(ValidationError, match=complaint):
        BrowserParams(**arguments)


def test_all_but_looking_needs_approval():
    gateway = SimpleNamespace(state_dir=Path("/state"), agents=["main"], workspace=Mock())
    browsing = BrowserExtension(gateway, BrowserSettings())
    session = SimpleNamespace(agent="main", workspace=Path("/work"), confined=False, machine=None)
    call = SimpleNamespace(session=session)
    free = [
        op
        for op in BrowserParams.model_json_schema()["properties"]["op"]["enum"]
        if not browsing.approval(call, BrowserParams.model_construct(op=op))
    ]
    assert free == ["list", "snapshot", "scroll", "screenshot"]


def test_a_missing_chromium_or_extra_is_reported_with_what_to_do(tmp_path, monkeypatch):
    pytest.importorskip("playwright")
    assert "apt install chromium" in check(BrowserSettings(chromium=tmp_path / "none")).fix
    monkeypatch.setitem(sys.modules, "playwright", None)
    assert "pip install 'coding-agent-gateway[browser]'" in check(BrowserSettings()).fix


async def test_an_agent_that_was_removed_and_may_have_been_confined_is_refused():
    browsing = BrowserExtension(SimpleNamespace(agents={}), BrowserSettings())
    call = SimpleNamespace(session=SimpleNamespace(agent="gone", confined=False, machine=None))
    with pytest.raises(UserError, match="no longer configured"):
        await browsing.tool(call, BrowserParams(op="list"))
