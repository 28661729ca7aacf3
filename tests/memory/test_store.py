import json
from datetime import date, timedelta

import pytest

from harness import KEY, say, tree
from synapse.core.errors import InvalidError
from synapse.memory.store import Memory


def texts(synapse, *arguments):
    return [note["text"] for note in synapse.json("memory", *(arguments or ["list"]))]


def test_notes_are_added_found_and_removed(synapse, repo):
    note = synapse.json("memory", "add", "--frozen-lockfile is needed")
    synapse.ok(
        "memory", "add", "-", "--scope", "user", stdin="\ufeffI like\r\nshort lockfiles.\r\n"
    )
    assert synapse.json("memory", "add", "--Frozen-lockfile  is needed.")["added"] is False
    [best] = synapse.json("memory", "search", "frozen lockfile", "-n", "1")
    assert (best["path"], best["id"]) == (str(repo / ".synapse/MEMORY.md"), note["id"])
    assert best["text"] in (repo / best["path"]).read_text().split("\n")[best["line"] - 1]
    assert (synapse.data / "MEMORY.md").stat().st_mode & 0o777 == 0o600
    assert [file["notes"] for file in synapse.json("memory", "inspect")["files"]] == [1, 1]
    synapse.ok("memory", "remove", note["id"])
    assert texts(synapse) == ["I like\nshort lockfiles."]
    assert synapse.run("memory", "remove", note["id"]).code == 2


def test_a_file_that_people_wrote_keeps_every_other_byte(synapse, repo):
    (path := repo / ".synapse" / "MEMORY.md").parent.mkdir()
    path.write_bytes(b"\xef\xbb\xbf* one\r\n  more\r\n\r\n## Caf\xe9\r\n* two")
    synapse.ok("memory", "remove", synapse.json("memory", "list")[0]["id"])
    synapse.ok("memory", "add", "three")
    tail = f"\r\n\r\n## Notes\r\n\r\n- three <!-- {date.today()} -->\r\n".encode()
    assert path.read_bytes() == b"\xef\xbb\xbf\r\n## Caf\xe9\r\n* two" + tail


def test_twenty_writers_lose_nothing(synapse):
    writers = synapse.start_together(["memory", "add", f"note {number}"] for number in range(20))
    assert [writer.wait() for writer in writers] == [0] * 20
    assert len(set(texts(synapse))) == 20


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("- a".encode("utf-16"), "UTF-16"),
        (b"```\nopen", "code fence"),
        (b"<!-- synapse memory, version 2 -->\n", "version 2"),
    ],
)
def test_a_file_that_cannot_take_a_note_is_named_and_left(synapse, repo, content, cause):
    (path := repo / ".synapse" / "MEMORY.md").parent.mkdir()
    path.write_bytes(content)
    assert cause in synapse.json("memory", "add", "b")["error"]["message"]
    assert path.read_bytes() == content


@pytest.mark.parametrize("text", [" ", "x" * 8001, f"use {KEY}", "postgres://me:pw@db/x"], ids=len)
def test_an_unfit_note_is_refused(synapse, repo, text):
    assert synapse.run("memory", "add", text).code == 2
    assert not (repo / ".synapse").exists()


@pytest.mark.parametrize("link", [".synapse", ".synapse/MEMORY.md"])
def test_a_repositorys_link_is_neither_read_nor_written(synapse, repo, tmp_path, link):
    (outside := tmp_path / "outside" / "MEMORY.md").parent.mkdir()
    outside.write_text("- canary\n")
    (repo / link).parent.mkdir(exist_ok=True)
    (repo / link).symlink_to(outside if link.endswith(".md") else outside.parent)
    assert texts(synapse) == []
    assert synapse.run("memory", "add", "note").code == 2
    assert outside.read_text() == "- canary\n"


def test_prune_takes_only_old_dated_files_and_only_with_yes(synapse, tmp_path):
    (folder := synapse.data / "memory").mkdir(parents=True)
    recent = f"{date.today() - timedelta(30)}.md"
    for name in (
        "../MEMORY.md",
        "2001-01-01.md",
        recent,
        "old.md",
        "2001-13-01.md",
        "2001-01-02.txt",
    ):
        (folder / name).write_text("- note <!-- 2001-01-01 -->\n")
    (folder / "2001-01-03.md").symlink_to("old.md")
    (folder / "2001-01-04.md").mkdir()
    before, prune = tree(synapse.data), ("memory", "prune", "--older-than", "30")
    assert synapse.json(*prune)["files"] == [str(folder / "2001-01-01.md")]
    assert synapse.json(*prune, "--scope", "project", "--yes")["files"] == []
    assert tree(synapse.data) == before
    synapse.ok(*prune, "--yes")
    assert before.keys() - tree(synapse.data).keys() == {"memory/2001-01-01.md"}


def test_sessions_are_searched_only_on_request(synapse, model):
    model.script(say("The walrus did it."))
    session = synapse.exec("who did it").session_id
    assert texts(synapse, "search", "walrus") == []
    [hit] = synapse.json("memory", "search", "walrus", "--include-sessions")
    assert synapse.session(session)[hit["line"] - 1]["text"] == hit["text"]
    assert "walrus" not in synapse.ok("memory", "export", "-").stdout


@pytest.mark.parametrize(
    "as_saved", [lambda data: data, lambda d: b"\xef\xbb\xbf" + d.replace(b"\n", b"\r\n")]
)
@pytest.mark.parametrize("name", ["all.json", "all.md"])
def test_export_and_import_round_trip(synapse, model, repo, tmp_path, name, as_saved):
    model.script(say("Done.\u2028"))
    session = synapse.exec("go").session_id
    files = {
        repo / ".synapse/MEMORY.md": "# 笔记\n\n<!-- file: user MEMORY.md -->\n\\<!-- file: \n- a",
        synapse.data / "MEMORY.md": "- b <!-- 2020-01-01 -->\n\n",
        synapse.data / "memory/2020-01-02.md": "- c <!-- 2020-01-02 session:s -->\n",
    }
    for path, text in files.items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
    log = synapse.data / f"sessions/{session}.jsonl"
    files[log] = log.read_text()
    export = tmp_path / name
    synapse.ok("memory", "export", export, "--include-sessions")
    assert synapse.json("memory", "export", export)["error"]["kind"] == "exists"
    export.write_bytes(as_saved(export.read_bytes()))
    for path in files:
        path.unlink()
    assert synapse.json("memory", "import", export)["sessions"] == 1
    assert synapse.json("memory", "import", export)["imported"] == 0
    assert {path: path.read_text() for path in files} == files


def test_import_adds_to_what_is_there(synapse, repo):
    synapse.ok("memory", "add", "one")
    (repo / "more.md").write_text("## Team\n\n- One.\n- two\n")
    assert synapse.json("memory", "import", "more.md") == {
        "imported": 1,
        "for_the_user": 0,
        "skipped": 1,
        "sessions": 0,
        "warnings": [],
    }
    assert [(n["section"], n["text"]) for n in synapse.json("memory", "list")][1] == ("Team", "two")


@pytest.mark.parametrize(
    ("scope", "path"),
    [
        ("user", "config.toml"),
        ("user", "memory/../AGENTS.md"),
        ("session", "../x.jsonl"),
        ("session", "x.jsonl"),
    ],
)
def test_an_import_writes_only_memory_and_all_or_nothing(synapse, repo, scope, path):
    files = [
        {"scope": s, "path": p, "text": "- x\n"}
        for s, p in [("project", "MEMORY.md"), (scope, path)]
    ]
    (repo / "bad.json").write_text(json.dumps({"version": 1, "files": files}))
    assert synapse.run("memory", "import", "bad.json").code == 2
    assert (synapse.stored(), (repo / ".synapse").exists()) == ({}, False)


def noted(synapse, repo, text):
    (repo / ".synapse").mkdir()
    (repo / ".synapse" / "MEMORY.md").write_text(text)
    return synapse.json("memory", "list")


def test_a_note_is_known_by_all_its_headings(synapse, repo):
    text = "# Staging\n## EU\n- Drop it.\n## US\n- Drop it.\n# Production\n- Ask first.\n"
    first, *_ = found = noted(synapse, repo, text)
    assert [note["section"] for note in found] == ["Staging > EU", "Staging > US", "Production"]
    synapse.ok("memory", "export", "all.json")
    synapse.ok("memory", "remove", first["id"])
    assert len(synapse.json("memory", "list")) == 2
    assert synapse.json("memory", "import", "all.json")["imported"] == 1
    assert synapse.json("memory", "list")[-1]["id"] == first["id"]
    assert synapse.json("memory", "add", "For all.")["section"] == ""


def test_what_is_commented_out_is_no_note(synapse, repo):
    found = noted(synapse, repo, "-\xa0Kept.\n<!--\n- Old.\n\n- Older.\n-->\n- New.\n")
    assert [note["text"] for note in found] == ["Kept.", "New."]


def test_a_flags_case_makes_another_note_and_an_accents_form_does_not(synapse):
    for text in ("Use branch -d", "use branch -D", "Caf\xe9", "Cafe\u0301"):
        synapse.ok("memory", "add", text)
    assert len(synapse.json("memory", "list")) == 3


def test_a_note_that_ends_in_a_fence_leaves_it_closed(synapse, repo):
    text = "Run:\n```\nmake\n```"
    assert synapse.json("memory", "add", text)["text"] == text
    assert "  ```\n  <!-- " in (repo / ".synapse" / "MEMORY.md").read_text()


def test_import_warns_of_a_secret_and_keeps_to_the_scope_it_is_given(synapse, repo):
    files = [
        {"scope": scope, "path": "MEMORY.md", "text": f"- Use ghp_{'a1' * 18}"}
        for scope in ("project", "user")
    ]
    (repo / "x.json").write_text(json.dumps({"version": 1, "files": files}))
    done = synapse.json("memory", "import", "x.json", "--scope", "project")
    assert (done["imported"], done["for_the_user"], len(done["warnings"])) == (1, 0, 1)
    assert "1 for all your projects" in synapse.ok("memory", "import", "x.json").stdout


def test_line_ends_of_cr_alone_are_imported_and_in_a_file_are_named(synapse, repo):
    (repo / "old.md").write_bytes(b"# T\r- One\r- Two\r")
    assert synapse.json("memory", "import", "old.md")["imported"] == 2
    (repo / "old.md").rename(repo / ".synapse" / "MEMORY.md")
    assert "CR alone" in synapse.run("memory", "list").stderr


def test_a_file_that_becomes_unreadable_during_a_removal_is_left_alone(tmp_path, monkeypatch):
    memory = Memory(tmp_path, tmp_path / "data")
    note, _ = memory.add("The build is slow.", "project", None)
    locking = Memory.locking

    def spoil_and_lock(self, scopes):
        note.path.write_bytes(b"- Saved as UTF-16\0")
        return locking(self, scopes)

    monkeypatch.setattr(Memory, "locking", spoil_and_lock)
    with pytest.raises(InvalidError, match="no note"):
        memory.remove(note.id)
    assert note.path.read_bytes() == b"- Saved as UTF-16\0"
