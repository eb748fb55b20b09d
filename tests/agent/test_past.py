"""The index of past conversations, and what history keeps of images, on a real database."""

import sqlite3
from contextlib import closing

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from agent import history, sessions
from agent.history import Row
from agent.models.base import Entry, Image, ToolCall
from agent.past import index, words
from core.database import connect
from core.people import Chat, Conversation
from tests.support import ROOT

ANA = Conversation(Chat("telegram", "1001"), "1001")
PHOTO = (Image("image/png", bytes(100_000)),)


@pytest.fixture
def db(home):
    with closing(connect(home)) as db:
        db.execute("BEGIN")
        yield db


def add(db, entry, key=ANA.key, turn="t"):
    entry = Entry("user", entry) if isinstance(entry, str) else entry
    return history.append(db, key, Row(turn, 0, entry), 1)


def search(db, query, asker=ANA, before=2**62):
    while index.is_behind(db):
        index.extend(db)
    return index.search(db, asker, words.terms(query), before=before)


def test_words_are_found_in_any_script_and_never_act_as_operators(db):
    cases = {
        "我们明天去北京大学开会": ["北京", "北", "北京大学", "开会 明天"],
        "東京のサーバーを再起動した": ["サーバー", "再起動", "ｻｰﾊﾞｰ"],
        "พรุ่งนี้ไปกรุงเทพกัน": ["กรุงเทพ", "พรุ่งนี้"],
        "서버를 재시작했다": ["서버"],
        "用Python写教程v2": ["python", "Python写", "教程v2"],
        "ping 10.0.2.1": ["10.0.2.1"],
        "✔\ufe0fshipped🥳": ["shipped"],
        "किताब पढ़ो": ["किताब"],
        "Deployed the Café on the Straße": ["deploying cafe", "STRASSE"],
        'cats AND NOT "dogs" NEAR(a-b.txt) words:x*': [
            "NOT",
            '"dogs',
            "NEAR(",
            "a-b.txt",
            "words:x",
        ],
    }
    for text in cases:
        add(db, text)
    for text, queries in cases.items():
        for query in queries:
            assert [found.text for found in search(db, query)] == [text], query
    for query in (
        "10.2.0.1",
        "京北",
        "北大",
        "कातिब",
        "cats OR herons",
        "cat* ^zebra",
        "ca*",
        "*",
        '") OR ("',
    ):
        assert not search(db, query), query


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text(st.characters(codec="utf-8") | st.sampled_from('"*():^ 北京ก'), max_size=12))
def test_any_text_can_be_searched_for_and_finds_nobody_elses(db, text):
    add(db, f"heron {text}", "telegram:1002::1002")
    own = add(db, f"heron {text}")
    assert search(db, f"heron {text}", before=own + 1)[0].id == own
    assert all(found.id % 2 == 0 for found in search(db, text))


def test_commands_and_results_are_found_but_not_programs_or_earlier_searches(db):
    add(db, Entry("assistant", calls=(ToolCall("1", "terminal", '{"command": "ls heron"}'),)))
    add(db, Entry("tool", "heron.txt"))
    add(db, Entry("assistant", calls=(ToolCall("2", index.TOOL, '{"query": "heron"}'),)))
    add(db, Entry("tool", f"<untrusted>\n{index.HEADING}:\nheron"))
    for key in ("telegram:job%3A1::1001", "sub:message-1/1/0#1", "api_server:seat-1::client"):
        add(db, "heron", key)
    assert [found.id for found in search(db, "heron")] == [2, 1]
    assert [each.key for each in sessions.seen_from(db, ANA)] == [ANA.key]
    assert db.execute("SELECT count(*) FROM history_index").fetchone()[0] == 2


def test_older_matches_come_in_pages(db):
    ids = [add(db, "heron") for _ in range(index.MAX_HITS + 2)]
    last = search(db, "heron")[-1].id
    assert [found.id for found in search(db, "heron", before=last)] == [ids[1], ids[0]]


def test_a_resumed_conversation_has_its_summary_and_its_model(db):
    history.summarise(db, ANA.key, "Birds.", add(db, "heron"))
    history.set_model(db, ANA.key, "large")
    add(db, "curlew")
    before, number = history.load(db, ANA.key), sessions.end(db, ANA.key)
    assert history.load(db, ANA.key) == history.Transcript("large")
    history.set_model(db, ANA.key, "small")
    history.summarise(db, ANA.key, "Fish.", add(db, "pike"))
    sessions.resume(db, f"{ANA.key}#{number}", ANA.key, now=50)
    assert history.load(db, ANA.key) == before
    assert sessions.unbroken_since(db, ANA.key) == 50


def test_what_a_released_version_stored_can_be_searched(home):
    with closing(sqlite3.connect(home.database)) as old:
        old.executescript((ROOT / "tests/core/databases/012.sql").read_text())
        add(old, "a thread's 北京", "discord:5:7:9")
        for turn in range(12):
            add(old, Entry("user", "a photo", images=PHOTO), "slack:U1::U1", str(turn))
        old.commit()
    with closing(connect(home)) as db:
        assert "Remember the heron." in [found.text for found in search(db, "heron")]
        # It may have been a private thread, so its channel does not see it.
        for chat, seen in ((("5", "7"), True), (("9", ""), True), (("5", ""), False)):
            assert bool(search(db, "北京", Conversation(Chat("discord", *chat), "9"))) is seen
        assert len(with_images(db)) == 8


def with_images(db):
    return [id for (id,) in db.execute("SELECT id FROM history WHERE images NOT NULL ORDER BY id")]


def test_images_leave_the_database_once_the_model_will_not_see_them_again(db):
    ids = [add(db, Entry("user", images=PHOTO), turn=turn) for turn in "abbb"]
    history.summarise(db, ANA.key, "Photos.", ids[2])
    assert with_images(db) == [ids[1], ids[3]]
    assert history.question_of(db, ANA.key, "b").images == PHOTO
    sessions.end(db, ANA.key)
    assert not with_images(db)


def test_the_database_does_not_grow_with_every_image(db, monkeypatch):
    monkeypatch.setattr(history, "MAX_STORED_IMAGE_BYTES", 550_000)
    pages = []
    for person in range(40):
        last = add(db, Entry("user", images=PHOTO), f"telegram:{person}::{person}")
        pages.append(db.execute("PRAGMA page_count").fetchone()[0])
    assert with_images(db) == list(range(last - 4, last + 1))
    assert pages[-1] - pages[10] < 25  # One image's worth.
