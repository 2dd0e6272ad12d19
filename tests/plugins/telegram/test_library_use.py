"""python-telegram-bot is used through its public interface, with no side effect on the process."""

import subprocess
import sys
import warnings

from gateway_telegram.channel import TelegramChannel
from tests.support.chat_inlet import running


def test_another_thread_can_import_cryptography_while_the_library_loads():
    script = """if True:
        import importlib, sys
        from concurrent.futures import ThreadPoolExecutor
        import gateway_telegram

        imported = []

        def meanwhile(event, arguments):
            if event == "import" and arguments[0] == "httpx" and not imported:
                with ThreadPoolExecutor() as thread:
                    module = thread.submit(importlib.import_module, "cryptography").result()
                imported.append(module.__name__)

        sys.addaudithook(meanwhile)
        (kind,) = gateway_telegram.register_channels()
        kind.create(kind.settings(type="telegram", token="1:a"))
        assert imported == ["cryptography"]
    """
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)


async def test_polling_prints_no_warning(api, settings, inlet):
    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("always", UserWarning)
        channel = TelegramChannel(settings)
        async with running(channel, inlet):
            api.user_says(api.dm(), "hello")
            await inlet.got("hello")
        await channel.close()
    assert [str(w.message) for w in shown if issubclass(w.category, UserWarning)] == []
