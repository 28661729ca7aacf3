from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from synapse.core.text import decode
from synapse.memory import notes
from synapse.memory.notes import Note
from synapse.memory.search import ranked
from synapse.memory.store import append_notes, parse

PATH = Path("MEMORY.md")
PIECES = [
    "a",
    "漢",
    " ",
    "\n",
    "\t",
    "- ",
    "1. ",
    "## ",
    "```",
    "~~~",
    ":",
    "<!-- 2020-01-01 -->",
    "---",
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=12).map("".join).map(notes.tidy).filter(bool)


def test_items_paragraphs_and_their_code_are_notes():
    text = (
        "# Title\n\nA paragraph\nof two lines.\n\n## Build\n* One\n  - below it\n2. Two\n\n---\n"
        "<!-- an aside -->\nRun this:\n\n```sh\n# no heading\n\n- no item\n```\n"
    )
    assert [(n.line, n.section, n.text) for n in parse(text, "project", PATH)] == [
        (3, "", "A paragraph\nof two lines."),
        (7, "Build", "One\n- below it"),
        (9, "Build", "Two"),
        (13, "Build", "Run this:\n\n```sh\n# no heading\n\n- no item\n```"),
    ]


@given(st.lists(TEXTS, min_size=1, max_size=4), st.sampled_from([b"", b"## A\r\nfirst", b"- x:\n"]))
def test_any_text_is_read_back_as_it_was_added_and_the_rest_is_kept(texts, start):
    data, before = start, parse(decode(start), "user", PATH)
    for text in texts:
        data, _ = append_notes(data, [Note("user", PATH, 0, 0, text, "", "2026-01-02", "s-1")])
    after = parse(decode(data), "user", PATH)
    assert data.startswith(start)
    assert after[: len(before)] == before
    added = [(n.text, n.section, n.date, n.session) for n in after[len(before) :]]
    assert added == [(text, "", "2026-01-02", "s-1") for text in texts]


def found(query, *texts):
    return [note.text for _, note in ranked([Note("user", PATH, 1, 1, t) for t in texts], query)]


def test_more_and_rarer_words_rank_higher():
    texts = ["the cache is warm", "the staging database", "the database", "the end"]
    assert found("the staging databases", *texts)[:2] == ["the staging database", "the database"]


@pytest.mark.parametrize(
    ("query", "hit", "miss"),
    [
        ("库", "数据库迁移要先备份", "数据迁移"),
        ("迁移", "数据库迁移要先备份", "移动文件"),
        ("数据库迁移", "数据库迁移要先备份", "数据很多"),
        ("如何备份数据库", "数据库迁移要先备份", "今天下雨"),
        ("テスト", "必ずﾃｽﾄを実行する", "テキストを書く"),
        ("猫", "吾輩は猫である", "犬です"),
        ("pnpm", "使用pnpm安装", "使用npm安装"),
        ("배포", "배포는 화요일에", "배가 고프다"),
        ("CAFE", "the café", "the cave"),
        ("Тест", "запусти тесты", "запусти сборку"),
        ("testing", "run the tests", "the latest"),
        ("go", "written in Go", "good work"),
        ('c++ "(*', "built as C++20 or c++", "built as rust"),
        ("&&", "a && b", "a or b"),
        ("NOT", "do not push", "do push"),
    ],
)
def test_words_are_found_in_any_script_and_no_sign_is_special(query, hit, miss):
    assert found(query, miss, hit) == [hit]


@given(st.text(min_size=1).filter(lambda text: any(map(str.isalnum, text))))
def test_any_note_is_found_by_its_own_text(text):
    assert found(text, text) == [text]
