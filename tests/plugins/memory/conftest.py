import pytest

from gateway_memory.store import Store


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path, core_budget=100)
    yield store
    store.close()


@pytest.fixture
def put(tmp_path):
    """Write a note in place, as a person would."""

    def put(path, text):
        file = tmp_path / "memory" / f"{path}.md"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file

    return put


@pytest.fixture
def find(store):
    async def find(question, scope="all", agent="main"):
        return [hit.note.name for hit in await store.search(agent, scope, question, 8)]

    return find
