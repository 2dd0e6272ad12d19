import pytest

NOTES = {
    "deploys": "# Releases\n\nWe deploy the shop on Tuesdays, after the smoke tests pass.",
    "database": "The staging database listens on port 5433. Its name is shop_staging.",
    "lunch": "Le café près de l'église ferme à midi. Straße, Łódź, smørrebrød.",
    "tokyo": "東京の会議は金曜日に始まります。",
    "cat": "我的猫是白色的",
    "seoul": "서울에서 회의가 있습니다",
    "moscow": "Встреча в Москве",
    "delhi": "दिल्ली में बैठक",
    "build": "Use C++ with -O2 (NOT debug); see build/flags.txt 🚀",
}


@pytest.mark.parametrize(
    ("question", "note"),
    [
        ("When are we usually deploying the new version?", "deploys"),
        ("which port does staging use", "database"),
        ("datab", "database"),
        ("CAFE eglise", "lunch"),
        ("cafe\u0301", "lunch"),
        ("strasse", "lunch"),
        ("lodz", "lunch"),
        ("lunch", "lunch"),
        ("東京の会議はいつ？", "tokyo"),
        ("会議", "tokyo"),
        ("猫", "cat"),
        ("猫叫什么名字", "cat"),
        ("서울", "seoul"),
        ("МОСКВЕ", "moscow"),
        ("दिल्ली", "delhi"),
        ('"c++" AND (NOT -O2* NEAR ^flags.txt: {', "build"),
        ("🚀", "build"),
    ],
)
async def test_a_question_in_plain_words_finds_its_note(put, find, question, note):
    for name, text in NOTES.items():
        put(f"main/{name}", text)
    assert (await find(question))[0] == note


@pytest.mark.parametrize("question", ['"', "*", "'; --", "\0", "  ", "\ud83d", "\u0301", "zebra"])
async def test_a_question_without_known_words_finds_nothing(put, find, question):
    put("main/a", "Some text.")
    assert await find(question) == []


async def test_an_agent_searches_its_own_notes_and_the_shared_ones(put, find):
    for path in ("main/mine", "other/theirs", "shared/ours"):
        put(path, "kettle")
    assert await find("kettle", "personal", "other") == ["theirs"]
    assert sorted(await find("kettle")) == ["mine", "ours"]
    assert await find("kettle", "personal") == ["mine"]
    assert await find("kettle", "shared") == ["ours"]


async def test_the_excerpt_begins_at_the_match_and_is_short(put, store):
    filler = "Nothing of interest here. " * 200
    put("main/long", f"---\ntopic: kettle\n---\n{filler}The kettle is blue. {'x' * 500}")
    (hit,) = await store.search("main", "all", "kettles", 8)
    assert hit.excerpt.startswith("The kettle is blue.")
    assert len(hit.excerpt) == 240
