"""Which proxy a request takes, and what is said when that fails. Every host here is loopback."""

import socket
import ssl
import subprocess
from pathlib import Path

import aiohttp
import certifi
import pytest
from aiohttp import web

from gateway.api import OutcomeUnknown, http_connector, http_failure
from gateway.base import proxies
from gateway.kit import connector
from tests.support.proxy import Proxy, use_variables

PASSWORD = "s3cret%2Fword"


@pytest.fixture(autouse=True)
def variables(monkeypatch):
    use_variables(monkeypatch)
    return lambda **values: use_variables(monkeypatch, **values)


@pytest.fixture(scope="module")
def certificate(tmp_path_factory) -> Path:
    """Self-signed for 127.0.0.1, with its key in the same file."""
    file = tmp_path_factory.mktemp("tls") / "server.pem"
    options = "-x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    argv = ["openssl", "req", *options.split(), "-keyout", "-", "-out", "-"]
    file.write_bytes(subprocess.run(argv, capture_output=True, check=True).stdout)
    return file


@pytest.fixture
async def url(aiohttp_server, certificate) -> str:
    async def hello(request):
        return web.Response(text="hello")

    (app := web.Application()).router.add_get("/", hello)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate)
    server = await aiohttp_server(app, ssl=context)
    return f"https://127.0.0.1:{server.port}/"


async def get(url: str) -> str:
    async with aiohttp.ClientSession(connector=http_connector()) as http, http.get(url) as response:
        return await response.text()


async def failure(url: str) -> str:
    with pytest.raises(aiohttp.ClientError) as caught:
        await get(url)
    assert not isinstance(http_failure("", caught.value), OutcomeUnknown)
    assert "s3cret" not in f"{caught.value} {caught.value!r}"
    return str(caught.value)


@pytest.mark.parametrize(
    ("values", "scheme", "chosen"),
    [
        ({"HTTPS_PROXY": "p", "ALL_PROXY": "p"}, "https", "HTTPS_PROXY"),
        ({"HTTPS_PROXY": "p", "https_proxy": "p"}, "wss", "https_proxy"),
        ({"HTTPS_PROXY": "", "ALL_PROXY": "p"}, "https", "ALL_PROXY"),
        ({"HTTP_PROXY": "p"}, "ws", "HTTP_PROXY"),
        ({"HTTP_PROXY": "p"}, "https", None),
        ({"ALL_PROXY": "p", "NO_PROXY": "other, .chat.example"}, "https", None),
        ({"ALL_PROXY": "p", "no_proxy": "api.chat.example:443"}, "https", None),
        ({"ALL_PROXY": "p", "no_proxy": "*"}, "https", None),
        ({"ALL_PROXY": "p", "no_proxy": "hat.example"}, "https", "ALL_PROXY"),
    ],
)
def test_which_variable_applies(values, scheme, chosen):
    assert proxies.variable_for(values, scheme, "api.chat.example", 443) == chosen


@pytest.mark.parametrize("name", ["HTTP_PROXY", "HTTPS_PROXY"])
def test_one_variable_alone_does_not_cut_off_a_local_server(name):
    assert proxies.variable_for({name: "p"}, "http", "localhost", 8081) is None


async def test_a_proxys_login_may_be_in_netrc(url, certificate, variables, tmp_path):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password s3cret/word")
    async with Proxy(url, login="me:s3cret/word") as proxy:
        files = {"SSL_CERT_FILE": str(certificate), "NETRC": str(tmp_path / "netrc")}
        variables(HTTPS_PROXY=proxy.address, **files)
        assert await get(url) == "hello"


@pytest.mark.parametrize("scheme", ["http://", "", "socks5://", "socks5h://", "socks://"])
async def test_https_goes_through_a_proxy_with_a_login(url, certificate, variables, scheme):
    async with Proxy(url, login="me:s3cret/word") as proxy:
        address = f"{scheme}me:{PASSWORD}@{proxy.address}"
        variables(HTTPS_PROXY=address, SSL_CERT_FILE=str(certificate))
        assert await get(url) == "hello" and len(proxy.requests) == 1

        variables(ALL_PROXY=address.replace("me:", "you:"))
        said = await failure(url)
        assert "ALL_PROXY" in said and proxy.address in said and "NO_PROXY" in said


@pytest.mark.parametrize("scheme", ["http", "socks5"])
@pytest.mark.parametrize("listens", [False, True], ids=["down", "silent"])
async def test_a_proxy_that_does_not_answer_is_named(url, variables, monkeypatch, scheme, listens):
    monkeypatch.setattr(connector, "_PROXY_TIMEOUT", 0.1)
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listens:
            port.listen()
        variables(https_proxy=f"{scheme}://me:{PASSWORD}@127.0.0.1:{port.getsockname()[1]}")
        assert "https_proxy" in await failure(url)


@pytest.mark.parametrize(
    "value", ["ftp://127.0.0.1", "http://", "http://me:s3cret/@127.0.0.1", "me:1#s3cret@127.0.0.1"]
)
async def test_a_value_that_is_no_proxy_is_named_and_not_quoted(url, variables, value):
    variables(ALL_PROXY=value)
    assert "ALL_PROXY is not the address of a proxy" in await failure(url)


async def test_certifi_stands_in_only_for_missing_roots(url, certificate, tmp_path, monkeypatch):
    system_roots = certifi.where()
    monkeypatch.setattr(certifi, "where", lambda: str(certificate))
    use_variables(monkeypatch, SSL_CERT_FILE=str(tmp_path / "none"), SSL_CERT_DIR=str(tmp_path))
    assert await get(url) == "hello"

    monkeypatch.setenv("SSL_CERT_FILE", system_roots)
    assert "SSL_CERT_FILE" in await failure(url)


@pytest.mark.parametrize(
    ("given", "upper", "lower"),
    [
        ({}, "localhost,127.0.0.1", "localhost,127.0.0.1"),
        ({"no_proxy": ".corp, localhost"}, *[".corp,localhost,127.0.0.1"] * 2),
        ({"NO_PROXY": "a", "no_proxy": "b"}, "a,localhost,127.0.0.1", "b,localhost,127.0.0.1"),
        ({"NO_PROXY": "*"}, "*", "*"),
    ],
)
def test_loopback_is_added_to_what_is_exempt(given, upper, lower):
    assert proxies.exempting_loopback(given) == {"NO_PROXY": upper, "no_proxy": lower}
