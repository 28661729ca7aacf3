import shutil

import pytest

from harness import call, git

FILES = {
    ".gitignore": "build/\n",
    ".env": "needle=secret\n",
    "a.py": "one\r\nNeedle 12\r\n",
    "build/out.py": "needle\n",
    "src [1]/b.ts": "needle\n",
    "src [1]/deep/c.py": "needle\n",
    "vendor/lib/d.py": "needle\n",
    "blob.bin": "\0needle",
}


@pytest.fixture(autouse=True, params=["repository", "plain folder"])
def _tree(request, repo):
    for name, text in FILES.items():
        (repo / name).parent.mkdir(parents=True, exist_ok=True)
        (repo / name).write_text(text)
    git(repo / "vendor/lib", "init", "-q")
    if request.param == "plain folder":
        shutil.rmtree(repo / ".git")


def test_glob(synapse, repo):
    assert synapse.play(
        call("glob", pattern="*.py"),
        call("glob", pattern="**/*.{ts,md}"),
        call("glob", pattern="./*.ts", path="src [1]"),
        call("glob", pattern="*", path="build"),
        call("glob", pattern=f"{repo}/vendor/*/*.py"),
        call("glob", pattern="*.rs"),
    ) == [
        "a.py\nsrc [1]/deep/c.py\nvendor/lib/d.py",
        "README.md\nsrc [1]/b.ts",
        "src [1]/b.ts",
        "build/out.py",
        "vendor/lib/d.py",
        "No files match.",
    ]


def test_grep_skips_ignored_secret_and_binary_files(synapse):
    assert synapse.play(
        call("grep", pattern="needle"),
        call("grep", pattern=r"needle \d+$", ignore_case=True),
        call("grep", pattern="needle", path="src [1]", include="*.{py,rs}"),
        call("grep", pattern="needle", path="build"),
        call("grep", pattern="--version"),
    ) == [
        "src [1]/b.ts:1:needle\nsrc [1]/deep/c.py:1:needle\nvendor/lib/d.py:1:needle",
        "a.py:2:Needle 12",
        "src [1]/deep/c.py:1:needle",
        "build/out.py:1:needle",
        "No matches.",
    ]


def test_grep_output_is_bounded(agent, repo):
    (repo / "wide").write_text("x" * 300_000 + "pin" + "y" * 300_000 + "\npin\n")
    (repo / "tall").write_text("tack\n" * 100_000)
    wide, tall = agent.play(call("grep", pattern="pin"), call("grep", pattern="tack"))
    assert len(wide) < 600
    assert "xpiny" in wide
    assert wide.endswith("[…]\nwide:2:pin")
    assert len(tall) < 20_000
    assert "Stopped at 5,000 matches" in tall


def test_mistakes_are_explained(agent):
    regex, path, pattern = agent.play(
        call("grep", pattern="f("),
        call("glob", pattern="*", path="vendr"),
        call("glob", pattern="/*"),
    )
    assert "backslash" in regex
    assert "Did you mean vendor?" in path
    assert "relative" in pattern


def test_a_tracked_file_is_found_in_spite_of_an_ignore_rule(agent, repo):
    (repo / "build" / "kept.py").write_text("pin\n")
    (repo / "build" / "other.py").write_text("pin\n")
    git(repo, "init", "-q")
    git(repo, "add", "-f", "build/kept.py")
    assert agent.play(
        call("glob", pattern="build/*"),
        call("grep", pattern="pin"),
        call("grep", pattern="pin", include="*.ts"),
    ) == ["build/kept.py", "build/kept.py:1:pin", "No matches."]


def test_a_match_that_git_read_through_a_link_is_not_shown(synapse, repo, tmp_path):
    """This git plays one that lost a race with a job that swapped a folder for a link."""
    (tmp_path / "bin").mkdir()
    lines = r"a.py\0001\0001\000one\na.py\0002\0001\000outside\nlink/a.py\0001\0001\000one\n"
    script = f'#!/bin/sh\n[ "$1" = grep ] || exec {shutil.which("git")} "$@"\nprintf "{lines}"\n'
    (tmp_path / "bin" / "git").write_text(script)
    (tmp_path / "bin" / "git").chmod(0o755)
    (repo / "link").symlink_to(".")
    synapse.env["PATH"] = f"{tmp_path}/bin:{synapse.env['PATH']}"
    assert synapse.play(call("grep", pattern="o")) == ["a.py:1:one"]


def test_a_glob_for_folders_lists_no_files(agent, repo):
    (repo / "flat").mkdir()
    (repo / "flat/a.py").write_text("")
    assert agent.play(call("glob", pattern="*/", path="flat")) == ["No files match."]
