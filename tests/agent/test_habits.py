"""What a call in another agent's habits is translated to. No tool runs here."""

import json
import shlex
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from synapse.agent.habits import translate
from synapse.agent.habits.commands import command_text
from synapse.agent.habits.forms import FORMS
from synapse.agent.habits.table import load_table
from synapse.agent.habits.translation import LiteralCall
from synapse.agent.schema_tool import SchemaTool
from synapse.core.messages import Reply, ToolCall
from synapse.policy.rules import TOOLS
from synapse.tools.git import RunGit
from synapse.tools.read import ReadFile
from synapse.tools.shell import RunCommand
from synapse.tools.todo import Todo

PATCH = "*** Begin Patch\n*** Add File: it's.txt\n+$HOME `id` \\n\n*** End Patch\n"
EDIT = {"path": "a", "old_string": "x", "new_string": "y"}
OWN_TOOLS = {kind.name: object.__new__(kind) for kind in (RunCommand, ReadFile, RunGit)}
QUICK = settings(max_examples=60, derandomize=True, deadline=None, database=None)


class OtherTool(SchemaTool):
    description = ""

    def __init__(self, name, **properties):
        self.name = name
        self.schema = {"type": "object", "properties": properties, "additionalProperties": False}

    def plan(self, arguments):
        raise AssertionError("Translation plans nothing.")


def translation(name, arguments, *others):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return translate(ToolCall("1", name, text), OWN_TOOLS | {tool.name: tool for tool in others})


def meant(name, arguments, *others):
    translated = translation(name, arguments, *others)
    assert translated.problem is None
    return translated.call.name, json.loads(translated.call.arguments)


@pytest.mark.parametrize(
    ("tool", "names"),
    {
        "shell": "bash Bash SHELL functions.shell functions.Bash default_api.run_shell_command "
        "exec_command shell_command container.exec execute_bash execute_command",
        "read_file": "Read read readfile ReadFile view_image",
        "write_file": "Write write_to_file",
        "edit_file": "Edit MultiEdit multiedit replace",
        "grep": "Grep search_file_content search_files",
        "web_fetch": "WebFetch webfetch",
        "apply_patch": "functions.apply_patch applypatch patch",
        "todo": "TodoWrite update_plan",
    }.items(),
)
def test_other_names_stand_for_a_tool(tool, names):
    assert {meant(name, {})[0] for name in names.split()} == {tool}


SHELL = [
    ({"cmd": "ls", "description": "List", "cwd": "a"}, {"command": "ls", "workdir": "a"}),
    ({"command": "ls", "cmd": "ls"}, {"command": "ls"}),
    ({"command": None, "cmd": "ls"}, {"command": "ls"}),
    ({"command": "ls", "run_in_background": True}, {"command": "ls", "background": True}),
    ({"command": "ls", "is_input": "false", "security_risk": "LOW"}, {"command": "ls"}),
    ({"command": "ls", "timeout": 3600}, {"command": "ls", "timeout": 3600}),
    ({"command": "ls", "timeout": 4000}, {"command": "ls", "timeout": 4}),
    ({"command": "ls", "timeout": "120000"}, {"command": "ls", "timeout": 120}),
    ({"command": "ls", "timeout_ms": 500}, {"command": "ls", "timeout": 0.5}),
    ({"command": "ls", "timeout_ms": 5000, "timeout": 5}, {"command": "ls", "timeout": 5}),
    ({"command": ["bash", "-lc", "a | b"]}, {"command": "a | b"}),
    ({"command": ["/bin/sh", "-c", "a"]}, {"command": "a"}),
    ({"command": ["./bash", "-c", "a b"]}, {"command": "./bash -c 'a b'"}),
    ({"command": ["bash", "-c", "$0", "a"]}, {"command": "bash -c '$0' a"}),
    ({"command": ["echo", "a; b"]}, {"command": "echo 'a; b'"}),
    ({"command": ["ls -l"]}, {"command": "ls -l"}),
    ({"command": '["bash", "-lc", "ls"]'}, {"command": "ls"}),
    ({"command": '[ "a" ]', "description": ""}, {"command": '[ "a" ]'}),
    (json.dumps('{"command": "ls"}'), {"command": "ls"}),
    ('{"command": "a\n\tb"}', {"command": "a\n\tb"}),
    ('\ufeff{"command": "é"}\r\n', {"command": "é"}),
    (" ", {}),
]


@pytest.mark.parametrize(("written", "own"), SHELL)
def test_shell_calls_take_the_tools_own_form(written, own):
    assert meant("shell", written) == ("shell", own)


OPENCODE_EDIT = {"filePath": "a", "oldString": "x", "newString": "y"}
EDITS = {"path": "a", "edits": [{"old_string": "x", "new_string": "y"}]}
CALLS = [
    ("Read", {"file_path": "a", "limit": 2}, "read_file", {"path": "a", "limit": 2}),
    ("read_file", {"start_line": 3, "end_line": 4}, "read_file", {"offset": 3, "limit": 2}),
    ("Write", {"filePath": "a", "append": False}, "write_file", {"path": "a"}),
    ("edit", OPENCODE_EDIT, "edit_file", EDIT),
    ("replace", EDIT | {"instruction": "i", "expected_replacements": 1}, "edit_file", EDIT),
    ("multiedit", {"filePath": "a", "edits": [OPENCODE_EDIT]}, "edit_file", EDITS),
    ("MultiEdit", {"file_path": "a", "edits": json.dumps(EDITS["edits"])}, "edit_file", EDITS),
    ("git", {"paths": '["a.py"]'}, "git", {"paths": ["a.py"]}),
    (
        "Grep",
        {"glob": "*.c", "-i": True, "-n": True},
        "grep",
        {"include": "*.c", "ignore_case": True},
    ),
    ("Grep", {"-A": 1, "-B": 2, "-C": 3}, "grep", {"after": 1, "before": 2, "context": 3}),
    ("Grep", {"type": "rust", "head_limit": 5}, "grep", {"include": "*.rs", "limit": 5}),
    ("Grep", {"type": "go", "head_limit": 0}, "grep", {"include": "*.go"}),
    ("grep_search", {"case_sensitive": False}, "grep", {"ignore_case": True}),
    ("grep_files", {}, "grep", {"output_mode": "files_with_matches"}),
    ("LS", {"path": "a"}, "glob", {"pattern": "./*", "path": "a"}),
    ("list_files", {"recursive": True}, "glob", {"pattern": "**/*"}),
    ("KillShell", {"shell_id": "j"}, "job", {"action": "stop", "id": "j"}),
    ("TaskOutput", {"block": True, "timeout": 30000}, "job", {"action": "wait", "timeout": 30}),
    (
        "Task",
        {"subagent_type": "Explore", "prompt": "p"},
        "delegate",
        {"agent": "explore", "task": "p"},
    ),
    ("update_plan", {"plan": [{"step": "a", "status": "completed"}]}, "todo", {"text": "[x] a"}),
    (
        "file_editor",
        {"command": "view", "view_range": [2, 5]},
        "read_file",
        {"offset": 2, "limit": 4},
    ),
    ("file_editor", {"command": "view", "view_range": "[2, -1]"}, "read_file", {"offset": 2}),
    ("file_editor", {"command": "create", "file_text": "[]"}, "write_file", {"content": "[]"}),
    (
        "str_replace_based_edit_tool",
        {"command": "str_replace", "path": "a", "old_str": "x"},
        "edit_file",
        EDIT | {"new_string": ""},
    ),
    ("apply_patch", PATCH, "apply_patch", {"input": PATCH}),
    ("patch", {"patchText": PATCH}, "apply_patch", {"input": PATCH}),
    ("apply_patch", {"command": ["apply_patch", PATCH]}, "apply_patch", {"input": PATCH}),
]


@pytest.mark.parametrize(("name", "written", "tool", "own"), CALLS)
def test_other_agents_calls_take_the_tools_own_form(name, written, tool, own):
    assert meant(name, written) == (tool, own)


@pytest.mark.parametrize(
    "command",
    [
        f"apply_patch <<'EOF'\n{PATCH}EOF",
        f'\napplypatch << "END-1"\n{PATCH}END-1\n\n',
        f"apply_patch<<EOF\n{PATCH}",
        f"apply_patch <<-EOF\n\t{PATCH}\tEOF",
        f"cat <<'EOF' | apply_patch\n{PATCH}EOF",
        ["apply_patch", PATCH],
        ["bash", "-lc", f"apply_patch <<'EOF'\n{PATCH}EOF\n"],
    ],
    ids=range(7),
)
def test_a_patch_for_the_shell_is_a_call_of_apply_patch(command):
    assert meant("shell", {"command": command, "timeout": 5}) == ("apply_patch", {"input": PATCH})


@pytest.mark.parametrize(
    ("written", "folder"), [("b", "a/b"), ("'b c'", "a/b c"), ("b\\ é", "a/b é"), ('"/b"', "/b")]
)
def test_a_cd_before_a_patch_is_its_folder(written, folder):
    command = f"cd {written} && apply_patch <<'EOF'\n{PATCH}EOF"
    _, arguments = meant("shell", {"command": command, "workdir": "a"})
    assert arguments == {"input": PATCH, "workdir": folder}


@pytest.mark.parametrize(
    ("command", "parts"),
    [
        (f"apply_patch <<'E'\n{PATCH}E\nmake && ls\n", [PATCH, "make && ls"]),
        (f"apply_patch <<E && make\n{PATCH}E\nls", [PATCH, "make\nls"]),
        (f"mkdir a &&\n apply_patch <<E\n{PATCH}E", ["mkdir a", PATCH]),
        (f"apply_patch <<E\n{PATCH}E\nls\ncat <<E | apply_patch\n{PATCH}E", [PATCH, "ls", PATCH]),
        (f"{shlex.join(['apply_patch', PATCH])} && make", [PATCH, "make"]),
    ],
    ids=range(5),
)
def test_a_patch_among_commands_is_split_into_parts(command, parts):
    translated = translation("shell", {"command": f"cd d && {command}"})
    assert [json.loads(part.arguments) for part in translated.parts] == [
        {"workdir": "d", "input" if part == PATCH else "command": part} for part in parts
    ]


@pytest.mark.parametrize(
    "command",
    [f"cat > a.md <<'END'\napply_patch <<EOF\n{PATCH}EOF\nEND", "grep -F '*** Begin Patch' a"],
    ids=["document", "search"],
)
def test_a_command_that_only_quotes_a_patch_stays_a_command(command):
    assert meant("shell", {"command": command}) == ("shell", {"command": command})


@pytest.mark.parametrize(
    ("name", "written", "lesson"),
    [
        ("Read", {"path": "a", "file_path": "b"}, "`path` and `file_path` give `path` different"),
        ("shell", {"command": "a", "timeout": 5, "timeout_ms": 5}, "only `timeout`"),
        ("shell", {"command": f"export A=1\napply_patch <<EOF\n{PATCH}EOF"}, "apply_patch tool"),
        ("shell", {"command": f"ls; cd a; apply_patch <<EOF\n{PATCH}EOF"}, "apply_patch tool"),
        ("shell", {"command": f"if a; then\napply_patch <<E\n{PATCH}E\nfi"}, "apply_patch tool"),
        ("shell", {"command": f"apply_patch <<EOF || make\n{PATCH}EOF"}, "apply_patch tool"),
        ("file_editor", {"command": "insert"}, "call edit_file("),
        ("file_editor", {"command": "view", "view_range": [5, 2]}, "before the first"),
        ("finish", {}, "a reply without tool calls"),
    ],
)
def test_a_call_without_one_meaning_is_told_what_to_do(name, written, lesson):
    assert lesson in translation(name, written).problem


@pytest.mark.parametrize(
    "unknown",
    [{"append": True}, {"is_input": True}, {"multiline": True}, {"expected_replacements": 2}],
)
@pytest.mark.parametrize("name", ["Write", "Bash", "Grep", "Edit"])
def test_an_argument_that_changes_the_meaning_is_left_for_the_tool_to_refuse(name, unknown):
    assert meant(name, unknown)[1] == unknown


@pytest.mark.parametrize(
    "text",
    ['{"cmd": "a", "cmd": "b"}', '{"cmd": "\\ud800"}', '{"cmd": "a', "[" * 100_000, "7"],
    ids=["twice", "surrogate", "cut", "nested", "number"],
)
def test_arguments_that_cannot_be_read_are_left_as_they_are(text):
    assert translation("Bash", text).call == ToolCall("1", "shell", text)


@pytest.mark.parametrize("name", ["bash", "Bash", "functions.bash"])
def test_a_real_tool_wins_over_a_habit(name):
    arguments = {"cmd": "a", "description": "b"}
    assert meant(name, arguments, OtherTool("bash")) == ("bash", arguments)


def test_a_servers_tool_gets_json_text_decoded_only_where_it_takes_no_text():
    optional = {"anyOf": [{"type": "object"}, {"type": "null"}]}
    tool = OtherTool("mcp__a__b", ids={"type": "array"}, by=optional, text={"type": "string"})
    _, arguments = meant(tool.name, {"ids": "[1]", "by": "{}", "text": "[1]"}, tool)
    assert arguments == {"ids": [1], "by": {}, "text": "[1]"}


def test_a_correct_call_does_not_load_the_table():
    load_table.cache_clear()
    translated = translation("shell", {"command": '[ "$a" = b ] && ls', "timeout": 600})
    assert translated.call is translated.written
    assert load_table.cache_info().currsize == 0


def test_the_table_names_only_real_tools_and_forms_and_no_name_twice():
    table = load_table()
    assert {*table.tools, *(each.tool for each in table.variants if each.tool)} <= set(TOOLS)
    assert {form for each in table.tools.values() for form in each.forms.values()} == set(FORMS)
    for tool, habits in table.tools.items():
        assert all(table.tool_named(name, ()) == tool for name in habits.names)
    assert not any(table.tool_named(name, ()) for each in table.variants for name in each.names)


@settings(QUICK, max_examples=25)
@given(st.lists(st.text("a '\"\\$`;|&*~#\n(é", max_size=6), min_size=1, max_size=4))
def test_bash_gives_a_program_exactly_the_words_of_a_list(words):
    command = command_text(["printf", "%s\\0", *words])
    printed = subprocess.run(["bash", "-c", command], capture_output=True, check=True).stdout
    assert printed.decode().split("\0")[:-1] == words


@QUICK
@given(st.text("a '\"\\$`;&\n", max_size=20))
def test_a_quoted_patch_arrives_unchanged(text):
    command = shlex.join(["apply_patch", PATCH + text])
    assert meant("shell", {"command": command}) == ("apply_patch", {"input": PATCH + text})


def test_no_value_of_any_converted_argument_crashes():
    odd = [None, True, -1, 10**400, 1.5, "", "nan", "inf", "[", [], [1], ["a"], [{}], {}, [[], {}]]
    for tool, habits in load_table().tools.items():
        for name in habits.forms:
            for value in odd:
                translated = translation(tool, {name: value, "offset": value, "workdir": value})
                assert translated.problem or translated.call.name == tool


def test_a_to_do_list_that_was_set_under_another_name_is_restored():
    steps = json.dumps({"todos": [{"content": "a", "status": "pending"}]})
    tool = Todo()
    tool.restore([Reply("", (ToolCall("1", "TodoWrite", steps),))])
    assert tool.text == "[ ] a"


def test_a_literal_calls_long_timeout_stays_in_seconds():
    literal = LiteralCall("1", "shell", '{"command": "make", "timeout": 7200}')
    assert translate(literal, OWN_TOOLS).call == literal
