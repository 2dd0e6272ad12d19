"""`python -m gateway.updates.trial DATABASE [CONFIG]`

Every earlier release runs this in a later one before installing it, so these terms never change:
DATABASE is a copy, and the only thing that may be written to. If this release can serve it, the
exit status is 0 and the last line of stdout is the version. If not, stderr says why.
"""

import asyncio
import importlib
import sys
from pathlib import Path

from gateway.base.version import version
from gateway.config.loading import load_or_fall_back
from gateway.config.problems import ConfigError
from gateway.config.source import Source
from gateway.contract.extension import StoreError
from gateway.plugins.loader import Plugins
from gateway.store.database import Database


async def _try(database: Path, config_file: Path | None = None) -> None:
    for module in ("gateway.cli.running", "gateway.app.main", "gateway.host.host"):
        importlib.import_module(module)
    plugins = Plugins()
    config, _ = load_or_fall_back(Source.of(config_file), plugins, strict=False)
    for settings in config.channels.values():
        await config.channel_types[settings.type].create(settings).close()
    async with Database(database) as db:
        for name in config.plugins:
            if scripts := plugins.call(plugins.installed[name], "register_migrations"):
                await db.migrate(f"plugin {name}", scripts)


if __name__ == "__main__":
    try:
        asyncio.run(_try(*map(Path, sys.argv[1:])))
    except (ConfigError, StoreError) as error:
        sys.exit(str(error))
    print(version())
