"""An update reaches the agent's program only through the updater's link."""

from gateway.builtin.updates.updater import Updater
from gateway.hosts.link import InProcess
from tests.updates.test_agent_programs import tools  # noqa: F401 (a fixture)


class RecordingLink(InProcess):
    def __init__(self):
        self.last_arguments = []

    async def run(self, argv, **options):
        self.last_arguments.append(argv[-1])
        return await super().run(argv, **options)


async def test_the_backend_the_cleanup_and_the_updater_all_get_the_link(tools, monkeypatch):  # noqa: F811
    config, link, given = tools.config(), RecordingLink(), []
    backend = config.backends["claude"]
    program = backend.program
    monkeypatch.setattr(backend, "program", lambda each: given.append(each.link) or program(each))
    leftover = tools.package.with_name(".claude-code-AbCd1234").resolve()
    leftover.mkdir()

    assert (await Updater(lambda: config, link).update("claude")).changed
    assert given == [link]
    assert link.last_arguments[-3:] == [str(leftover), "update", "--version"]
    assert not leftover.exists()
