"""A patch applies to a fresh clone, with and without `--index`, whatever git converts."""

import asyncio
import shutil

import pytest

from harness import call, git, tree
from harness.attempt import Attempt
from synapse.checkpoints.patch import make_patch

LF = (b"one\ntwo\n", b"one\nthree\n")
CRLF = (b"one\r\ntwo\r\n", b"one\r\nthree\r\n")
UTF16 = tuple(text.decode().encode("utf-16-le") for text in CRLF)
EBCDIC = tuple(text.decode().encode("cp037") for text in LF)
RULES = ".gitattributes"


def write(root, files):
    for name, data in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        if data is None:
            (root / name).unlink()
        else:
            (root / name).write_bytes(data)


def commit(repo, files):
    write(repo, files)
    git(repo, "-c", "core.safecrlf=false", "add", *files)
    git(repo, "commit", "-qm", "more")


def edit(repo, base, files, config=()):
    """Return the files after an edit in a clone, and the warnings. The patch goes to `base`."""
    git(base, "clone", "-q", *config, repo, "work")
    attempt = Attempt(base, base / "work")
    write(attempt.root, files)
    warnings = []
    patch = make_patch(attempt.edits(), attempt.git, attempt.checkpoints, warnings.append)
    (base / "patch").write_bytes(asyncio.run(patch))
    return tree(attempt.root), warnings


def applied(repo, base, config=()):
    """Return the files after `git apply`, after `git apply --index`, and after a checkout."""
    found = []
    for name, flags in (("plain", []), ("indexed", ["--index"])):
        git(base, "clone", "-q", *config, repo, name)
        git(base / name, "apply", "--whitespace=nowarn", *flags, base / "patch")
        found.append(tree(base / name))
    git(base / "indexed", "checkout-index", "--all", f"--prefix={base}/checkout/")
    return [*found, tree(base / "checkout")]


CONVERSIONS = {
    "crlf": ("text eol=crlf", CRLF),
    "auto": ("text=auto", LF),
    "auto crlf": ("text=auto eol=crlf", CRLF),
    "auto binary": ("text=auto eol=crlf", (b"\0\r\n", b"\0\n\r\n")),
    "no diff": ("-diff text eol=crlf", CRLF),
    "binary": ("binary", CRLF),
    "utf-16": ("text eol=crlf working-tree-encoding=UTF-16LE", UTF16),
    "same size": ("working-tree-encoding=IBM037", EBCDIC),
}


def test_edited_added_and_deleted_files_keep_their_bytes(repo, tmp_path):
    before = {}
    after = {}
    for folder, (attributes, (old, new)) in CONVERSIONS.items():
        before[f"{folder}/{RULES}"] = f"*.é {attributes}\n".encode()
        before |= {f"{folder}/edited.é": old, f"{folder}/gone.é": old}
        after |= {f"{folder}/edited.é": new, f"{folder}/gone.é": None, f"{folder}/new.é": new}
    commit(repo, before)
    expected, warnings = edit(repo, tmp_path, after)
    assert applied(repo, tmp_path) == [expected] * 3
    assert warnings == []
    write(repo, after)
    git(repo, "add", "-A")
    assert git(tmp_path / "indexed", "write-tree") == git(repo, "write-tree")


@pytest.mark.slow
def test_the_users_autocrlf_counts(repo, tmp_path):
    config = ("-c", "core.autocrlf=true")
    expected, warnings = edit(repo, tmp_path, {"README.md": b"hello\r\nmore\r\n"}, config)
    assert (applied(repo, tmp_path, config), warnings) == ([expected] * 3, [])
    assert b"\r" not in (tmp_path / "patch").read_bytes()


@pytest.mark.slow
def test_a_file_that_was_committed_with_crlf_stays_so(repo, tmp_path):
    commit(repo, {"a": CRLF[0]})
    commit(repo, {RULES: b"* text=auto\n"})
    expected, warnings = edit(repo, tmp_path, {"a": CRLF[1]})
    assert (applied(repo, tmp_path), warnings) == ([expected] * 3, [])


@pytest.mark.slow
def test_a_file_that_was_committed_against_its_attributes_applies_to_its_blob(repo, tmp_path):
    commit(repo, {"a": CRLF[0]})
    commit(repo, {RULES: b"* text\n"})
    edit(repo, tmp_path, {"a": CRLF[1]})
    # git calls such a file modified even in a fresh clone, where `--index` refuses any patch.
    for flags in ([], ["--cached"]):
        git(repo, "apply", "--whitespace=nowarn", *flags, tmp_path / "patch")
    assert (repo / "a").read_bytes() == CRLF[1]
    assert git(repo, "rev-parse", ":a") == git(repo, "hash-object", "--no-filters", "a")


@pytest.mark.slow
def test_a_damaged_repository_still_gives_a_patch(repo, tmp_path):
    commit(repo, {RULES: b"* text\n"})
    (repo / "README.md").write_text("uncommitted\n")
    attempt = Attempt(tmp_path, repo)
    attempt.write("README.md", "new\n")
    edits = attempt.edits()
    shutil.rmtree(repo / ".git/objects")
    warnings = []
    patch = asyncio.run(make_patch(edits, attempt.git, attempt.checkpoints, warnings.append))
    assert patch.endswith(b"-uncommitted\n+new\n")
    assert "ignores git's attributes" in warnings[0]


@pytest.mark.slow
def test_an_expanded_id_is_not_in_the_patch(repo, tmp_path):
    commit(repo, {RULES: b"a ident\n", "a": b"$Id$\none\n"})
    old_id = git(repo, "rev-parse", "HEAD:a").strip()
    _, warnings = edit(repo, tmp_path, {"a": f"$Id: {old_id} $\ntwo\n".encode()})
    plain, indexed, checkout = applied(repo, tmp_path)
    assert (plain, indexed, warnings) == (checkout, checkout, [])
    assert git(tmp_path / "indexed", "show", ":a") == "$Id$\ntwo\n"


@pytest.mark.parametrize(
    ("old_rules", "new_rules", "warning"),
    [
        (b"", b"*.bat text eol=crlf\n", "--renormalize"),
        (b"*.bat text eol=crlf\n", None, None),
        (b"* text eol=crlf\n", b"* text eol=crlf\r\n*.png binary\r\n", None),
        (b"* text=auto\n", b"* text=auto\n*.png binary\n", "--renormalize"),
    ],
)
@pytest.mark.slow
def test_a_patch_may_change_the_attributes(repo, tmp_path, old_rules, new_rules, warning):
    commit(repo, {RULES: old_rules, "a.bat": CRLF[0]})
    files = {RULES: new_rules, "a.bat": CRLF[1], "new.bat": CRLF[1]}
    expected, warnings = edit(repo, tmp_path, files)
    assert applied(repo, tmp_path) == [expected] * 3
    assert [warning in text for text in warnings] == ([True] if warning else [])


@pytest.mark.slow
def test_bytes_that_no_checkout_can_give_are_named(repo, tmp_path):
    commit(repo, {RULES: b"*.bat eol=crlf\n*.txt working-tree-encoding=UTF-16\n"})
    files = {"good.bat": CRLF[0], "lf.bat": LF[0], "no-bom.txt": b"ab"}
    _, warnings = edit(repo, tmp_path, files)
    assert [[name for name in files if name in text] for text in warnings] == [
        ["no-bom.txt"],
        ["lf.bat"],
    ]
    assert applied(repo, tmp_path)[2]["good.bat"][1] == CRLF[0]


def test_a_submodule_and_a_filtered_file_are_named(agent, repo, tmp_path):
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", "-q", repo, "inner")
    git(repo, "config", "filter.lfs.clean", "tr a-z A-Z")
    commit(repo, {RULES: b"*.bin filter=lfs\n", "a.bin": b"large\n"})
    twin = shutil.copytree(repo, tmp_path / "twin")
    git(repo, "config", "filter.lfs.clean", f"touch {tmp_path}/ran; cat")
    names = ("inner/README.md", "a.bin", "README.md")
    writes = (call("write_file", path=name, content="new\n") for name in names)
    agent.play(*writes, patch=str(tmp_path / "patch"))
    submodule, filtered = agent.result.warnings
    assert submodule.endswith("without `--index`: inner/README.md.")
    assert "such as LFS: a.bin." in filtered
    assert not (tmp_path / "ran").exists()
    git(twin, "apply", "--exclude=a.bin", tmp_path / "patch")
    assert (twin / "inner/README.md").read_text() == "new\n"
