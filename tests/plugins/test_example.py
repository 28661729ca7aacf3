from pathlib import Path

from harness import CHECKOUT, call, git, say

NOTES = "## 1.1.0\n\n- It now says goodbye.\n"


def test_the_release_notes_plugin_is_installed_pinned_and_run(synapse, model, repo, bubblewrap):
    git(repo, "tag", "v1.0.0")
    git(repo, "commit", "--allow-empty", "-qm", "Say goodbye")
    synapse.ok("plugin", "install", CHECKOUT / "examples" / "release-notes")
    folder = Path(synapse.json("plugin", "use", "release-notes")["path"])
    model.script(
        call("plugin__release-notes__commits"),
        call("write_file", path="README.md", content=NOTES),
        call("write_file", path="CHANGELOG.md", content=NOTES),
        call("gate", name="publish", summary=NOTES),
        call("write_file", path="CHANGELOG.md", content="## Unreleased\n"),
        say("Added."),
        call("write_file", path="CHANGELOG.md", content=NOTES),
        say("Mended."),
    )
    result = synapse.exec("notes for 1.1.0", "--agent", "release-notes", mode="auto")
    assert (result.exit_code, result.pending["preview"], result.changes) == (6, NOTES, [])
    listed, hooked, gated = model.results
    assert ("Say goodbye" in listed, "first" in listed) == (True, False)
    assert ("go into CHANGELOG.md" in hooked, "the gate publish" in gated) == (True, True)

    hook = folder / "scripts" / "only_the_changelog.py"
    hook.chmod(0o644)
    hook.write_bytes(hook.read_bytes().replace(b"deny", b"denz"))
    refused = synapse.resume("--last", "--approve", mode="auto")
    assert (refused.exit_code, refused.error["kind"]) == (2, "plugin_mismatch")

    synapse.ok("plugin", "install", CHECKOUT / "examples" / "release-notes")
    result = synapse.resume("--last", "--approve", mode="auto")
    assert (result.exit_code, result.answer, result.checks[0]["passed"]) == (0, "Mended.", True)
    assert (repo / "CHANGELOG.md").read_text() == NOTES
