import json
import os
import resource

import pytest

from harness import KEY, call, say
from harness.command import tree
from synapse.config.quirks import quirks_of
from synapse.tools.transaction import Contents, change_files


def patch(*lines, **more):
    return call(
        "apply_patch", input="\n".join(["*** Begin Patch", *lines, "*** End Patch"]), **more
    )


def test_a_patch_adds_updates_moves_and_deletes(synapse, repo):
    (repo / "old.sh").write_text("a\nb\n")
    (repo / "old.sh").chmod(0o755)
    (repo / "gone").write_text("x\n")
    [told] = synapse.play(
        patch(
            *("*** Add File: a b/new", "+é", "+"),
            *("*** Update File: README.md", "@@", "-hello", "+bye"),
            *("*** Update File: old.sh", "*** Move to: bin/new.sh", " a", "-b", "+c"),
            "*** Delete File: gone",
        )
    )
    assert told == "Created a b/new.\nEdited README.md.\nMoved old.sh to bin/new.sh.\nDeleted gone."
    assert (repo / "a b/new").read_text() == "é\n\n"
    assert (repo / "README.md").read_text() == "bye\n"
    assert (repo / "bin/new.sh").read_text() == "a\nc\n"
    assert (repo / "bin/new.sh").stat().st_mode & 0o777 == 0o755
    assert sorted(path.name for path in repo.iterdir()) == [".git", "README.md", "a b", "bin"]


EDIT = ("*** Update File: README.md", "-hello", "+bye")


def move(source, destination):
    return f"*** Update File: {source}", f"*** Move to: {destination}"


def test_a_fault_anywhere_changes_nothing(agent, repo):
    (repo / "f").write_text("x\n")
    (repo / "link").symlink_to("f")
    before = tree(repo)
    faults = {
        "chunk 1 of f does not match": ("*** Update File: f", "-y"),
        "g does not exist": ("*** Delete File: g",),
        "put `*** Delete File: README.md` first": move("f", "README.md"),
        "link is a link. Use mv": move("link", "g"),
        "link is a link. Use mv in": move("f", "link"),
        "in a patch of its own": ("*** Delete File: link", "*** Add File: link", "+y"),
        "new could not be written": ("*** Delete File: f", "*** Add File: new", "+y"),
    }
    steps = [patch(*EDIT, "*** Add File: new/deep/a", "+a", *lines) for lines in faults.values()]
    for told, expected in zip(agent.play(*steps), faults, strict=True):
        assert told.startswith("Nothing was changed")
        assert expected in told
    assert tree(repo) == before
    assert sorted(os.listdir(repo)) == [".git", "README.md", "f", "link"]


def test_undoing_needs_no_room_for_the_old_file(tmp_path):
    folder = tmp_path.resolve() / "d"
    folder.mkdir()
    large = b"x" * 600_000
    (folder / "a").write_bytes(large)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, limits[1]))
    try:
        with pytest.raises(OSError, match="File too large"):
            change_files({folder / "a": Contents(b"small"), folder / "e/b": Contents(large)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert os.listdir(folder) == ["a"]
    assert (folder / "a").read_bytes() == large


def test_changes_are_undone_without_hard_links_too(tmp_path, monkeypatch):
    def no_links(*arguments, **options):
        raise PermissionError

    monkeypatch.setattr(os, "link", no_links)
    folder = tmp_path.resolve() / "d"
    folder.mkdir()
    (folder / "a").write_text("old")
    (folder / "a").chmod(0o750)
    with pytest.raises(NotADirectoryError):
        change_files({folder / "a": Contents(b"new"), folder / "a/b": Contents(b"")})
    assert os.listdir(folder) == ["a"]
    assert ((folder / "a").read_text(), (folder / "a").stat().st_mode & 0o777) == ("old", 0o750)


def test_later_parts_see_earlier_ones_and_paths_start_at_workdir(agent, repo):
    (repo / "d").mkdir()
    (repo / "d/image").write_bytes(b"\0\xff")
    lines = ("*** Add File: a", "+1", *move("a", "b"), "*** Update File: b", "-1", "+2")
    agent.play(patch(*lines, *move("image", "moved"), workdir="d"))
    assert {path.name: path.read_bytes() for path in (repo / "d").iterdir()} == {
        "b": b"2\n",
        "moved": b"\0\xff",
    }


def test_deleting_a_link_leaves_what_it_points_at(agent, repo, tmp_path):
    (tmp_path / "outside").write_text("stays")
    links = {"in": "README.md", "out": tmp_path / "outside", "dangling": "nothing", "up": ".."}
    for name, target in links.items():
        (repo / name).symlink_to(target)
    agent.play(patch(*(f"*** Delete File: {name}" for name in links)))
    assert sorted(os.listdir(repo)) == [".git", "README.md"]
    assert (tmp_path / "outside").read_text() == "stays"


def test_policy_binds_every_path(synapse, repo):
    for name in ("f", ".env", "ruled", "protected", "unreadable"):
        (repo / name).write_text("x\n")
    (repo / "up").symlink_to("..")
    before = tree(repo)
    bound = (".env", "ruled", "protected", "unreadable", ".git/config", "up/outside")
    parts = [(f"*** Delete File: {name}",) for name in bound]
    parts += [move("f", name) for name in bound] + [move(name, "g") for name in bound]
    rules = ["--deny", "edit_file(ruled)", "--deny", "read_file(unreadable)"]
    steps = [patch(*EDIT, *part) for part in parts]
    told = synapse.play(*steps, flags=[*rules, "--protect", "protected"])
    assert [text.startswith("Refused") for text in told] == [True] * len(parts)
    assert tree(repo) == before


@pytest.mark.parametrize("flags", ["--deny edit_file", "--deny write_file", "--read-only"])
def test_what_denies_the_other_writing_tools_denies_a_patch(synapse, model, repo, flags):
    synapse.env["SYNAPSE_MODEL"] = "gpt-5"
    assert synapse.play(patch(*EDIT), flags=flags.split())[0].startswith("Refused")
    assert "apply_patch" not in model.requests[0].tools


def test_a_profile_without_write_file_may_only_update(synapse, repo):
    synapse.profile("editor", "tools: edit_file")
    steps = patch("*** Add File: a"), patch("*** Delete File: README.md"), patch(*EDIT)
    added, deleted, edited = synapse.play(*steps, flags=["--agent", "editor"])
    assert "may not add, move or delete a." in added
    assert "may not add, move or delete README.md." in deleted
    assert edited == "Edited README.md."


@pytest.mark.slow
def test_a_profile_without_edit_file_has_no_patch(synapse):
    synapse.profile("reader", "tools: read_file, write_file")
    assert "no tool named" in synapse.play(patch(*EDIT), flags=["--agent", "reader"])[0]


@pytest.mark.slow
def test_an_unseen_change_is_edited_and_moved_but_never_lost(agent, repo):
    read = call("read_file", path="README.md")
    told = agent.play(
        read,
        call("shell", command="echo more >> README.md"),
        patch("*** Delete File: README.md"),
        patch(*move("README.md", "new"), *EDIT[1:]),
        patch("*** Add File: new", "+x"),
    )
    assert ["changed since you last saw it" in text for text in told[2:]] == [True, False, True]
    assert (repo / "new").read_text() == "bye\nmore\n"


def test_a_redaction_marker_is_not_patched_in(agent, repo):
    (repo / "f").write_text(f"{KEY}\n")
    line = "+[REDACTED:PROVIDER_KEY]"
    told = agent.play(*(patch(f"*** {part}", line) for part in ("Update File: f", "Add File: g")))
    assert all("redaction marker" in text for text in told)
    assert (repo / "f").read_text() == f"{KEY}\n"


def test_the_models_that_were_trained_on_it_are_known():
    trained = ["gpt-4.1-mini", "gpt-5.1", "openai/gpt-oss-120b", "gpt-6.2-sol", "codex-mini-latest"]
    others = ["gpt-4o", "gpt-35-turbo", "claude-sonnet-5-5", "qwen3-coder"]
    models = trained + others
    assert [name for name in models if quirks_of("openai", None, name).knows_apply_patch] == trained


@pytest.mark.parametrize(
    ("name", "flags", "count"),
    [("gpt-5", [], 1), ("other", [], 0), ("other", ["--agent", "patcher"], 1)],
)
def test_it_is_offered_to_those_models_or_if_a_profile_names_it(synapse, model, name, flags, count):
    synapse.profile("patcher", "tools: apply_patch")
    model.script(say("Done."))
    synapse.exec("task", "--model", name, *flags, mode="full-access")
    tools = model.requests[0].body["tools"]
    offered = [tool for tool in tools if tool["function"]["name"] == "apply_patch"]
    assert [len(json.dumps(tool)) < 330 for tool in offered] == [True] * count


@pytest.mark.slow
def test_permissions_explain_takes_a_path(synapse):
    synapse.ok("permissions", "deny", "write_file(docs/**)")
    assert synapse.json("permissions", "explain", "apply_patch", "docs/a")["decision"] == "deny"


@pytest.mark.slow
def test_a_dry_run_patches_only_its_copy(synapse, repo):
    (repo / "link").symlink_to(repo / "README.md")
    before = tree(repo)
    synapse.play(patch(*EDIT, f"*** Delete File: {repo}/link"), flags=["--dry-run"])
    assert sorted(change["path"] for change in synapse.result.changes) == ["README.md", "link"]
    assert tree(repo) == before


@pytest.mark.slow
def test_a_person_is_shown_the_diff_before_anything_changes(synapse, model, repo):
    model.script(patch(*EDIT, "*** Add File: a", "+new"))
    preview = synapse.exec("task", "--pause-for-approval").pending["preview"]
    assert "-hello\n+bye\n--- a\n" in preview
    assert not (repo / "a").exists()
