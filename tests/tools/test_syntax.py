from pathlib import Path

import pytest

from harness import call
from synapse.tools.syntax import syntax_warning


def warning(name, after, before=None):
    return syntax_warning(name, Path("/w", name), before and before.encode(), after.encode())


@pytest.mark.parametrize(
    ("name", "text", "line"),
    [
        ("a.py", "x = 1\ndef f(:\n", 2),
        ("a.py", "\ufeffif x:\r\n\r\ny\r\n", 3),
        ("a.json", '{\n"a": 1\n"b": "http://x"}', 3),
        ("package.json", '{\n"a": 1,\n"b": [1,]}', 3),
        ("tsconfig.json", '{ /* a\nb */\n"a": 1 "b": 2}', 3),
        ("a.toml", "a = 1\nb = \nc = 2", 2),
        ("a.toml", "a = 1\nb = [1,\n", 2),
        ("a.yml", "a: 1\n b: 2\n", 2),
        ("a.YAML", "a: ${{ x }}\nb: ${{ y }}: 1\n", 2),
        ("pom.xml", "<a>\n<b>\n</a>", 3),
    ],
)
def test_a_file_that_does_not_parse_is_named_with_its_line(name, text, line):
    assert warning(name, text).startswith(f"[{name} was written, but ")
    assert f": line {line}: " in warning(name, text)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "{"),
        ("a.py", "x = '\\d' is 1\n"),
        ("a.json", ""),
        ("a.json", "\ufeff[" + "1" * 5000 + "]\r\n"),
        ("a.json", '// Why.\n{"a": "//", /* b */}'),
        ("tsconfig.base.json", '{"a": [1,],}'),
        (".vscode/settings.json", '{"a": 1, // b\n}'),
        ("a.json", '{"port": ${PORT}}'),
        ("a.yml", "a: !Ref b\nc: !!python/object/apply:os.getcwd []\n---\nd: *unknown\n"),
        ("a.yml", "{{- if .Values.a }}\na: 1\n{{- end }}\n"),
        ("a.yml", "image: {{ .Values.name }}:{{ .Values.tag }}\n"),
        ("a.yml", "{% for a in b %}\n- a\n{% endfor %}\n"),
        ("a.toml", "a = {{ b }}\n"),
        ("a.xml", '<?xml version="1.0" encoding="Shift_JIS"?><a x:y="1">&nbsp;</a>'),
    ],
)
def test_a_dialect_or_a_template_is_no_fault(name, text):
    assert warning(name, text) is None


def test_only_a_new_fault_is_reported():
    assert warning("a.py", "def f(:\nx\n", before="def f(:\n") is None
    assert warning("a.json", "{} // b", before="{} // a") is None
    assert "line 1" in warning("a.json", "{} // b", before="{}")
    assert "line 1" in warning("a.json", "{ // b", before="{} // a")


def test_python_names_the_version_that_was_tried():
    assert "but Python 3." in warning("a.py", "print 1")
    assert "unless it is syntax of another Python version" in warning("a.py", "print 1")


HOSTILE = {
    "a.py": "-" * 100_000 + "1",
    "b.py": "1" + "+1" * 20_000,
    "a.json": "[" * 100_000,
    "b.json": "[" * 600_000,
    "a.toml": "a." * 100_000 + "a",
    "b.toml": "a = " + "[" * 100_000,
    "a.yml": "[\n" * 100_000,
    "a.xml": '<!DOCTYPE a [<!ENTITY b "&b;&b;">]><a>&b;</a>',
}


@pytest.mark.parametrize("name", HOSTILE)
def test_a_file_that_is_too_large_or_deep_is_passed_over(name):
    assert warning(name, HOSTILE[name]) is None


def test_every_writing_tool_warns_and_still_writes(synapse, repo):
    (repo / "b.json").write_text("[1]")
    (repo / "old.toml").write_text("broken")
    lines = ["*** Add File: c.yml", "+a: [", "*** Update File: old.toml", "*** Move to: new.toml"]
    written, edited, patched, quiet = synapse.play(
        call("write_file", path="a.py", content="def f(:\n"),
        call("edit_file", path="b.json", old_string="]", new_string=""),
        call("apply_patch", input="\n".join(["*** Begin Patch", *lines, "*** End Patch"])),
        call("write_file", path="d.py", content="open('ran', 'w')\nx = '\\d'\n1if x else 2\n"),
    )
    assert written.startswith("Created a.py.\n[a.py was written, but Python")
    assert "does not parse as JSON: line 1" in edited
    assert ("c.yml was written, but" in patched, "new.toml was" in patched) == (True, False)
    assert quiet == "Created d.py."
    assert (repo / "b.json").read_text() == "[1"
    assert not (repo / "ran").exists()
    assert "Warning" not in synapse.result.stderr
