from tests.cli.conftest import cli, telegram  # noqa: F401
