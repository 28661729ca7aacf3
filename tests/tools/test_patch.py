from harness import call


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
