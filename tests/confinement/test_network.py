"""What a confined agent can reach: the listed addresses, and neither the gateway nor its host."""

import contextlib
import tomllib

from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from gateway.sandboxes.notices import MAX_REFUSALS
from tests.support.confinement import confine, run_script
from tests.support.proxy import Proxy
from tests.support.scripts import told


@contextlib.asynccontextmanager
async def site(text):
    """Its address, and the paths that it has been asked for."""
    asked = []

    async def serve(request):
        asked.append(request.path)
        return web.Response(text=text)

    app = web.Application()
    app.router.add_get("/{path:.*}", serve)
    async with Server(app) as server:
        yield f"127.0.0.1:{server.port}", asked


async def test_a_refused_address_is_shown_once_with_the_line_that_allows_it(gateway, chat):
    async with site("listed-page") as (listed, _), site("other-page") as (other, asked):
        confine(gateway, network=[listed], read=[str(gateway.workspace)])
        await gateway.start()
        ways = [
            f"curl -sm 20 {how} http://{other}/" for how in ("", "--noproxy '*'", "--noproxy ''")
        ]
        script = "\n".join([f"curl -sm 20 http://{listed}/", *ways, *ways])
        assert "listed-page" in await run_script(gateway, chat, script)
        notice = await chat.sees("refused a connection")
        assert asked == []

        await gateway.kill()
        await gateway.start()
        many = (f"curl -sm 20 http://host-{n}.invalid/" for n in range(MAX_REFUSALS + 2))
        await run_script(gateway, chat, "\n".join([*ways, *many]))
        await chat.sees("refused more addresses")
        await chat.until(lambda: chat.shown("refused a connection")[MAX_REFUSALS - 1 :], "them all")
        assert len(chat.shown(f"connection to `{other}`")) == 1
        assert len(chat.shown("refused a connection")) == MAX_REFUSALS

        [line] = [line for line in notice.text.splitlines() if line.startswith("confine =")]
        gateway.agent |= tomllib.loads(line)
        assert gateway.agent["confine"] == {
            "network": [listed, other],
            "read": [str(gateway.workspace)],
        }
        gateway.save()
        await gateway.call("reload")
        assert "other-page" in await run_script(gateway, chat, ways[0])


async def test_it_cannot_reach_or_signal_the_gateway_or_its_host(gateway, chat):
    confine(gateway, read=[str(gateway.root)])
    await gateway.start()
    await told(chat, "/sh true", "true")
    status = await gateway.call("status")
    sockets = [file for file in (gateway.state_dir / "host").iterdir() if file.is_socket()]
    assert len(sockets) == 3  # The host's, the gateway's and the sandbox's own.

    dials = [f"socat -u /dev/null UNIX-CONNECT:{file} && echo reached" for file in sockets]
    looks = [
        f"grep -qs -- {word} /proc/{status[key]}/cmdline && echo seen"
        for key, word in (("pid", "run"), ("host_pid", "--detach"))
    ]
    # With this setting of the kernel, root could have any program run outside.
    looks.append("test -w /proc/sys/kernel/core_pattern && echo writable")
    output = await run_script(gateway, chat, "\n".join([*dials, *looks]))

    assert output.count("No such file") == len(sockets)
    assert {"reached", "seen", "writable"}.isdisjoint(output.split())


async def test_the_machines_proxy_is_used_and_its_login_stays_outside(gateway, chat, model):
    async with Proxy(model.url, "me:dummy-password") as proxy:
        gateway.env["HTTP_PROXY"] = f"http://me:dummy-password@{proxy.address}"
        confine(gateway, network=["listed.invalid"])
        await gateway.start()
        script = (
            "curl -sm 20 -w 'status %{http_code}' http://listed.invalid/\n"
            "grep -aho dummy-password /proc/[0-9]*/environ"
        )
        output = await run_script(gateway, chat, script)

    assert proxy.requests == ["GET http://listed.invalid/ HTTP/1.1"]
    assert "status 502" in output  # It has taken the login, and knows no such host.
    assert "dummy-password" not in output
