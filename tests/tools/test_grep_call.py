"""What `grep` and `glob` tell the model of files that a plain search would miss."""

from harness import call, calls
from synapse.tools import grep_search


def write(repo, files):
    for name, content in files.items():
        (repo / name).parent.mkdir(parents=True, exist_ok=True)
        (repo / name).write_bytes(content.encode() if isinstance(content, str) else content)


def each(tool, *arguments):
    return calls(*((tool, one) for one in arguments))


def test_glob_finds_bracketed_ignored_and_empty_folders(agent, repo):
    names = ("app/[id]/page.tsx", "app/i/page.tsx", "build/a.log", "build/private.log")
    write(repo, {".gitignore": "build/\n"} | dict.fromkeys(names, ""))
    (repo / "new" / "empty").mkdir(parents=True)
    patterns = ("app/[id]/*.tsx", "app/*", "build/*.log", "new/*", "build/private.*", "*/")
    step = each("glob", *({"pattern": pattern} for pattern in patterns))
    one_file = call("glob", pattern="*.md", path="README.md")
    assert agent.play(step, one_file, deny=("read_file(build/private.log)",)) == [
        "app/[id]/page.tsx\napp/i/page.tsx",
        "app/[id]/\napp/i/",
        "[Only git-ignored paths or empty folders match.]\nbuild/a.log",
        "[Only git-ignored paths or empty folders match.]\nnew/empty/",
        "No files match.",
        "app/",
        "README.md",
    ]


def test_grep_reads_lists_of_globs_and_other_dialects(agent, repo):
    write(repo, {"[id]/a.ts": "f(x) 12\n", ".hidden/b.tsx": "pin 3\n", "c.py": "pin 4\n"})
    step = each(
        "grep",
        {"pattern": r"\d", "include": "*.ts,*.tsx"},
        {"pattern": r"\d", "include": "[id]/*"},
        {"pattern": r"\d", "include": "!*.ts*"},
        {"pattern": r"absent\|\<12"},
        {"pattern": "f(x)"},
        {"pattern": r"absent \|\| x"},
        {"pattern": "pin", "include": "py"},
        {"pattern": r"pin\nx"},
    )
    *told, no_file, two_lines = agent.play(step)
    assert told == [
        ".hidden/b.tsx:1:pin 3\n[id]/a.ts:1:f(x) 12",
        "[id]/a.ts:1:f(x) 12",
        "c.py:1:pin 4",
        "[No matches as a Perl regex. These match absent|\\b12]\n[id]/a.ts:1:f(x) 12",
        "[No matches as a Perl regex. These match f\\(x\\)]\n[id]/a.ts:1:f(x) 12",
        "No matches.",
    ]
    assert ("none matches `include`" in no_file, "span lines" in two_lines) == (True, True)


def test_grep_names_ignored_and_binary_files_that_match_but_no_secret(agent, repo):
    write(repo, {".gitignore": "build/\n", "build/a": "pin", "b.bin": "\0pin", ".env": "pin key"})
    skipped, secret = agent.play(each("grep", {"pattern": "pin"}, {"pattern": "key"}))
    assert skipped.startswith("No matches, except in git-ignored or binary files: b.bin, build/a.")
    assert secret == "No matches."


def test_grep_has_context_modes_and_a_limit(synapse, repo):
    lines = "1\npin\npin\n4\n5\n" + "x" * 70_000 + "\r\npin"
    write(repo, {"a": lines, "b": "pin\n2\n", ".env": "pin\nkey\n", "denied": "pin\nkey\n"})
    options = (
        {"context": 1},
        {"context": 1, "before": 0, "path": "b"},
        {"output_mode": "files_with_matches"},
        {"output_mode": "count", "limit": 2},
        {"limit": 1},
    )
    step = each("grep", *({"pattern": "pin"} | option for option in options))
    assert synapse.play(step, flags=["--deny", "read_file(denied)"]) == [
        f"a-1-1\na:2:pin\na:3:pin\na-4-4\n--\na-6-{'x' * 400} […]\na:7:pin\n--\nb:1:pin\nb-2-2",
        "b:1:pin\nb-2-2",
        "a\nb",
        "a:3\nb:1",
        "a:2:pin\n[Stopped at 1 match. There are more: narrow the search.]",
    ]


def test_grep_reads_files_with_a_byte_order_mark(agent, repo):
    text = "\ufeffpin é\r\nnext\r\n"
    encodings = ("utf-16-be", "utf-16-le", "utf-32-be", "utf-32-le", "utf-8")
    write(repo, {name: text.encode(name) for name in encodings})
    write(repo, {".env": text.encode("utf-16-le"), "windows-1252": b"pin \xe9\n"})
    step = each(
        "grep",
        {"pattern": "^pin é$"},
        {"pattern": "p", "path": "utf-16-le", "after": 1},
        {"pattern": "^PIN", "ignore_case": True, "include": "win*"},
    )
    assert agent.play(step) == [
        "\n".join(f"{name}:1:pin é" for name in encodings),
        "utf-16-le:1:pin é\nutf-16-le-2-next",
        "windows-1252:1:pin \ufffd",
    ]


def test_a_large_repository_is_read_again_for_utf16_when_nothing_matches(agent, repo, monkeypatch):
    monkeypatch.setattr(grep_search, "_LARGE_INDEX_BYTES", 0)
    write(repo, {"old": "hello".encode("utf-16")})
    hello = call("grep", pattern="hello")
    create = call("shell", command=r"printf '\xff\xfez\0' > new")
    first, second, _, third = agent.play(hello, hello, create, call("grep", pattern="z"))
    assert (first, second) == ("README.md:1:hello\nold:1:hello",) * 2
    assert third == "new:1:z"
