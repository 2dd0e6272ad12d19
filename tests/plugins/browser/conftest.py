import asyncio
import contextlib
import shlex
from dataclasses import dataclass, field

import pytest
from aiohttp import web

from gateway_browser.requirements import Missing, find_chromium
from gateway_browser.settings import BrowserSettings

PAGES = {
    "shop": """<title>Shop</title><h1>Fresh tea</h1><p hidden>Unseen</p>
        <form action=/thanks>
          <label>Name <input name=who></label>
          <input type=password aria-label=Password value=hunter2>
          <label>Size <select name=size><option>Small<option>Large</select></label>
          <label><input type=checkbox checked> Gift</label>
          <input type=hidden value=token><button disabled type=button>Later</button>
          <button>Order</button>
        </form>
        <a href=/thanks target=_blank><img alt=Help width=9 height=9></a>
        <button id=drop onclick="if (confirm('Sure?')) this.remove()">Drop</button>
        <div id=host></div><iframe srcdoc="<button>Framed</button>"></iframe>
        <script>host.attachShadow({mode: 'open'}).innerHTML = '<button>Shaded</button>'</script>""",
    "thanks": "<title>Thanks</title><p>Ordered</p>",
    "long": "".join(f"<p><button>{n} {'wordy ' * 60}</button>" for n in range(300)),
    "login": "<script>document.cookie = 'user=1; max-age=3600'</script>",
    "whoami": "<script>document.title = document.cookie || 'nobody'</script>",
    "cards": """<div id=kettle><b>Kettle</b></div><div id=pot>Pot</div><div id=cup>Cup</div>
        <div style='cursor: pointer' id=tray><b>Tray</b></div><div id=plain>Plain</div>
        <button><i style='cursor: pointer'>Buy</i></button><div id=unseen hidden>Unseen</div>
        <iframe srcdoc="<p id=p>Framed</p><script>p.addEventListener('click', Date)</script>">
        </iframe><script>
          const choose = (event) => document.title = event.target.textContent;
          kettle.addEventListener('click', choose);
          unseen.addEventListener('click', choose);
          pot.onclick = choose;
          cup.addEventListener('pointerdown', choose);
          plain.addEventListener('scroll', choose);
          addEventListener('click', (event) => event.target.closest('#tray') && choose(event));
        </script>""",
    "frozen": "<button onclick='for (;;);'>Freeze</button>",
}


@dataclass
class Site:
    host: str
    #: Chromium behind a proxy that lets nothing through. Loopback goes around it.
    chromium: str
    #: What reached that proxy.
    escaped: list[bytes] = field(default_factory=list)


@pytest.fixture
async def site(tmp_path):
    try:
        program = find_chromium(BrowserSettings())
    except Missing as missing:
        pytest.skip(missing.what)

    async def page(request):
        if (html := PAGES.get(request.match_info["name"])) is None:
            return web.Response(status=404, text="No such page")
        return web.Response(text=f"<!doctype html>{html}", content_type="text/html")

    async def refuse(reader, writer):
        with contextlib.closing(writer):
            site.escaped.append(await reader.readline())

    app = web.Application()
    app.router.add_get("/{name}", page)
    runner = web.AppRunner(app, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    proxy = await asyncio.start_server(refuse, "127.0.0.1", 0)
    proxied = [
        program,
        f"--proxy-server=127.0.0.1:{proxy.sockets[0].getsockname()[1]}",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    wrapper = tmp_path / "chromium"
    wrapper.write_text(f'#!/bin/sh\nexec {shlex.join(proxied)} "$@"\n')
    wrapper.chmod(0o755)
    site = Site(f"127.0.0.1:{runner.addresses[0][1]}", str(wrapper))
    yield site
    proxy.close()
    await runner.cleanup()
