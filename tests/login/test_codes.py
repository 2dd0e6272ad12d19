"""What is taken for a code, what a login command is understood to ask, and its relay."""

import subprocess
import sys

import pytest

from gateway.builtin.login import codes, relay
from gateway.builtin.login.attempts import Attempt
from gateway.builtin.login.instructions import Instructions
from tests.login.stand_in import CODE, LINK, STATE

ATTEMPT = Attempt(id="a", channel="c", chat="1", user="1", agent="main", started_at=0, link=LINK)


def found(text, *, expected):
    return codes.find(text, [ATTEMPT], ATTEMPT if expected else None, alone=True)


@pytest.mark.parametrize("code", [CODE, f"http://localhost:1455/callback?code=abc&state={STATE}"])
def test_a_code_with_its_links_state_is_known_for_ever(code):
    [certain] = found(f"I got `{code}`, what now?", expected=False)
    assert certain.certain and certain.text == code


@pytest.mark.parametrize(
    "text",
    [
        "483920",
        "ABCD-1234",
        "the code is 483920",
        "4/0AeaYSHB-xq7Zr5KpW8nVx2TqM",
        "http://localhost/callback?code=abcdef",
        "it gave me Zr5KpW8nVx2TqM7cLd4YhB9g just now, is that right?",
    ],
)
def test_what_looks_like_a_code_counts_only_while_one_is_expected(text):
    assert found(text, expected=True) and not found(text, expected=False)


@pytest.mark.parametrize(
    "text",
    [
        "continue",
        "/stop",
        "test_utf8.py",
        "review the code in api_v2",
        "https://example.com/pull/1234#issuecomment-1234567890",
        f"this fails: {LINK}",
        "revert 9fceb02d0ae598e95dc970b74767f19372d61af8 please",
        "why does 123e4567-e89b-12d3-a456-426614174000 fail in parseOAuth2CallbackParameters?",
        "set CLAUDE_CODE_MAX_RETRIES_2 in src/v2/Components/SignInButton",
    ],
)
def test_ordinary_words_are_never_a_code(text):
    assert not found(text, expected=True)


def test_a_command_that_is_not_understood_speaks_for_itself():
    assert Instructions.read("Choose a provider") is None
    asked = Instructions.read("On http://localhost:1455.\nVisit https://a.example/x. Type `42`")
    assert asked.link == "https://a.example/x" and "Type `42`" in asked.steps


def test_the_relay_masks_a_code_that_comes_in_pieces_and_keeps_the_deadline():
    slowly = "read code; printf 'got %.9s' $code; sleep 0.2; echo ${code#?????????} ok; exec cat"
    argv = [sys.executable, "-I", "-S", relay.__file__, "2", "sh", "-c", slowly]
    ended = subprocess.run(argv, input=b"abcdefghijkl\n", capture_output=True, check=False)
    assert (ended.returncode, ended.stdout) == (124, b"got (code) ok\n")
