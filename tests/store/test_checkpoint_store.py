import os

from harness import git


def kept(synapse):
    return sorted(path.name for path in (synapse.data / "checkpoints").iterdir())


def test_only_what_changed_is_kept_and_it_goes_with_its_session(synapse, repo):
    (repo / "untracked").write_text("never changed")
    synapse.shell("seq 100000; echo new > README.md", flags=["--session-id", "s"])
    blobs = [text for name, text in synapse.stored().items() if "/blobs/" in name]
    assert sorted(blobs) == ["hello\n", "new\n"]
    assert synapse.json("session", "remove", "s") == {"removed": "s"}
    assert list(synapse.stored()) == ["logs/audit.jsonl"]


def test_a_rewind_does_not_depend_on_the_repository(synapse, repo):
    synapse.shell("rm README.md")
    git(repo, "commit", "-q", "--amend", "--allow-empty", "-am", "rewritten")
    git(repo, "reflog", "expire", "--expire=all", "--all")
    git(repo, "prune")
    synapse.ok("session", "rewind", "last")
    assert (repo / "README.md").read_text() == "hello\n"


def test_the_oldest_sessions_checkpoints_make_room(synapse, repo):
    synapse.env["SYNAPSE_CHECKPOINT_MAX_MB"] = "12"
    for name in "abc":
        synapse.shell(f"head -c 5000000 /dev/urandom > {name}", flags=["--session-id", name])
        os.unlink(repo / name)
    assert kept(synapse) == ["b", "c"]
    assert synapse.json("session", "rewind", "a")["error"]["kind"] == "no_checkpoint"
    synapse.ok("session", "rewind", "a", "--conversation")
