from pathlib import Path
from types import SimpleNamespace

from gateway.inbox.shared_folders import SharedFolders


class Session:
    def __init__(self, id, folder):
        self.id, self.view = id, SimpleNamespace(workspace=Path(folder), typing=True, machine=None)


def test_only_another_session_at_work_in_the_same_folder_is_pointed_out_and_only_once():
    folders, ours, theirs = SharedFolders(), Session("ours", "/a"), Session("theirs", "/b")

    def warns(**changes):
        vars(theirs.view).update(changes)
        folders.note(theirs)
        return bool(folders.warning(ours))

    folders.note(ours)
    assert not warns()
    assert warns(workspace=Path("/a"))
    assert not warns(typing=False)
    assert not warns(typing=True, machine="build")
    assert warns(machine=None)
    assert not warns(workspace=Path("/b"))
    folders.warned(ours)
    assert not warns(workspace=Path("/a"))
