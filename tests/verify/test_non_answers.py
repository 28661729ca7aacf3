"""Which replies are answers. A model wrote the cases, after the forms that models use."""

import random

import pytest

from synapse.core.messages import ToolSpec
from synapse.verify.non_answers import NonAnswer, find_non_answer

TOOLS = [
    ToolSpec("shell", "", {"required": ["command"]}),
    ToolSpec("read_file", "", {"required": ["path"]}),
]
CALL = '{"name": "shell", "arguments": {"command": "touch x"}}'
PATCH = "*** Begin Patch\n*** Update File: a.py\n@@\n-a\n+b\n*** End Patch"
BAR = "\uff5c"

STEPS = [
    "Let me start by reading the files.",
    "Now I'll make the change.",
    "Now I\u2019ll make the change:",
    "I found the bug: `total` is off by one. Let me fix it.",
    "The import is missing, so I'll add it.",
    "Okay, let's run the tests.",
    "I need to look at the config first.",
    "I'm going to update `parser.py` to handle empty input.",
    "To find the cause, I will inspect the logs.",
    "Let me check if the tests pass now.",
    "I'll start by reading the README. This will help me understand the layout.",
    "The patch failed — let me re-read the file.",
    "**Next, I'll verify the fix.**",
    "Let me run the tests:\n\n```bash\npytest -q\n```",
    "Now I'll update a.py:\n```python\nx = 1\n```",
    "I'll do the following:\n1. Read the code\n2. Fix the bug",
    "Based on the traceback, I'll look at db.py next.",
    "Let me read the file to see why it can't be imported.",
    "Let me run `pytest -k foo: bar` again.",
    "Let me look at `a.py`. The bug is probably there.",
    "I'm checking the remaining call sites.",
    "Now for the second file:",
    "I'll now bump the version.",
    "Reading the files...",
    "Running the tests now.",
    "Now updating the callers.",
    "Now I'll edit `a.py` to return early if the list is empty.",
    "I'll search for the function. One moment.",
    "让我先查看一下这个文件。",
]

CALLS = [
    f"<tool_call>{CALL}</tool_call>",
    f"<tool_call>\n{CALL}\n</tool_call>\n\nThe file now exists.",
    f"I'll create it.<tool_call>{CALL}</tool_call>",
    '<tool_call>\n{"name": "shell", "arguments": {"command": "echo "broken',
    f"The format is wrong.\n<tool_call>{CALL}</tool_call>",
    "<function=shell>\n<parameter=command>\nls\n</parameter>\n</function>\n</tool_call>",
    '<function=shell>{"command": "ls"}</function>',
    '<|python_tag|>{"name": "shell", "parameters": {"command": "ls"}}',
    '{"type": "function", "name": "shell", "parameters": {"command": "ls"}}',
    '[shell(command="ls")]',
    f"[TOOL_CALLS] [{CALL}]",
    '[TOOL_CALLS]shell[ARGS]{"command": "ls"}',
    f"<{BAR}tool▁calls▁begin{BAR}><{BAR}tool▁call▁begin{BAR}>shell<{BAR}tool▁sep{BAR}>{{}}",
    f'<{BAR}DSML{BAR}function_calls>\n<{BAR}DSML{BAR}invoke name="shell">',
    "<|tool_calls_section_begin|><|tool_call_begin|>functions.shell:0<|tool_call_argument_begin|>",
    "<tool_call>shell\n<arg_key>command</arg_key>\n<arg_value>ls</arg_value>\n</tool_call>",
    "<|start|>assistant<|channel|>commentary to=functions.shell <|constrain|>json<|message|>{}",
    'We must list it.assistantcommentary to=functions.shell json{"command": "ls"}',
    '```tool_code\nprint(default_api.shell(command="ls"))\n```',
    '<|tool_call>call:shell{command:<|"|>ls<|"|>}<tool_call|>',
    '<function_calls>\n<invoke name="shell">\n<parameter name="command">ls</parameter>',
    '<minimax:tool_call>\n<invoke name="shell">',
    CALL,
    f"Calling the tool <tool_call>{CALL}</tool_call>",
    '{"name": "bash", "arguments": {"cmd": "touch x"}}',
    '<function=list_dir>{"path": "."}</function>',
    f"```json\n{CALL}\n```",
    f"```xml\n<tool_call>{CALL}</tool_call>\n```",
    f"I'll run this:\n```json\n{CALL}\n```\nIt creates the file.",
    '{\n  "name": "Read",\n  "arguments": {\n    "file_path": "a.py"\n  }\n}',
    '{"arguments": {"path": "a.py"}, "name": "read_file"}',
    '{"tool_calls": [{"id": "1", "function": {"name": "shell", "arguments": "{}"}}]}',
    '{"tool": "shell", "command": "ls"}',
    'Thought: I must list it.\nAction: shell\nAction Input: {"command": "ls"}',
    "<read_file>\n<path>a.py</path>\n</read_file>",
    PATCH,
    f"Here is the fix:\n\n{PATCH}",
    f"```bash\napply_patch <<'EOF'\n{PATCH}\nEOF\n```",
]

ANSWERS = [
    "42",
    "Done.",
    "Fixed the off-by-one in `total`. Let me know if you want more tests.",
    "Let me know if you need anything else!",
    "If you want, I'll add a test for it.",
    "I'll update the docs once you confirm the name.",
    "I can add logging too.",
    "I'll leave the server running on port 8000.",
    "I'll make no changes, since the code is right.",
    "I will not delete the database.",
    "I need to see the log, but I cannot read it.",
    "Let me explain. The cache is keyed by path, so a rename misses it.",
    "Let me check: 6 times 7 is 42.",
    "Let me check the math. It comes to 42.",
    "Let me look at each in turn:\n- `a.py` is fine\n- `b.py` leaks a handle",
    "Fixed.\n\nNext steps:\n- Run the migration\n- Update the docs",
    "Send me the log, and I'll take a look.",
    "Done. I'll take another look if the CI fails.",
    "I should add that the old test was wrong.",
    "Let's say x is 3.",
    "Let's ship it.",
    "We need to add an index.",
    "Running the tests now passes.",
    "Running it prints:\n```\n42\n```",
    "Updating the lock file fixed it.",
    'The log ends with "Done. Let me check the cache."',
    "The comment says:\n\n> I'll fix this soon.",
    "Run this:\n```sh\n# Let me check the tests\npytest\n```",
    f"Qwen writes `<tool_call>{CALL}</tool_call>`.",
    f"Qwen writes <tool_call>{CALL}</tool_call> when it calls a tool.",
    "<tool_call> is the tag that Hermes uses.",
    "<function=shell> starts a call.",
    f"For example:\n```\n<tool_call>{CALL}</tool_call>\n```",
    f"A call looks like this:\n\n<tool_call>{CALL}</tool_call>",
    f"The request was:\n```json\n{CALL}\n```\nThe server rejects it, as `arguments` is no string.",
    f"I added this test:\n```python\nassert parse('''\n<tool_call>{CALL}</tool_call>''')\n```",
    f"The syntax is:\n<tool_call>\n{CALL}\n</tool_call>",
    "A patch starts with `*** Begin Patch`.",
    '{"name": "shell", "version": "1.0.0"}',
    '{"name": "get_weather", "arguments": {"city": "Oslo"}}',
    'open(path="a.py")',
    "```python\nglob(pathname='*.py', recursive=True)\n```",
    "<tools><tool>maven</tool></tools>",
    "```diff\n-a\n+b\n```",
]

PLAN = "1. I'll read the parser.\n2. Then I'll add the flag.\n3. Finally, I'll run the tests."


def judge(reply, task="Fix the bug.", **options):
    return find_non_answer(reply, TOOLS, task, **options)


@pytest.mark.parametrize(
    ("replies", "verdict"),
    [(STEPS, NonAnswer("announced_step")), (CALLS, NonAnswer("call_as_text")), (ANSWERS, None)],
    ids=["steps", "calls", "answers"],
)
def test_replies_are_told_apart_whatever_their_line_ends(replies, verdict):
    variants = [*replies, *("\r\n" + reply.replace("\n", "\r\n") + " \r\n" for reply in replies)]
    assert [reply for reply in variants if judge(reply) != verdict] == []


@pytest.mark.parametrize(
    ("task", "reply"),
    [
        ("Fix the bug.", f"The request body:\n```json\n{CALL}\n```"),
        ("How do I count words?", "I'll use a Counter:\n```python\nCounter(words)\n```"),
        ("Translate: Ich werde den Bericht lesen.", "I will read the report."),
        ("Reply with exactly: Let me check.", "Let me check."),
        ("Fix the bug.", "Which database do you mean? I'll check that one."),
        ("Fix the bug.", "Let me think about this more carefully."),
        ("Migrate.", "It is written. To deploy it, I need to get the credentials from ops."),
        ("What does the button say?", "Let's get started!"),
        ("Triage it.", "Thanks for the report! I'll look into it."),
        ("Review it.", "LGTM, but I need to see the tests before approving."),
        ("Fix the bug.", "shell(cmd='ls')"),
        ("Review it.", "Looks fine. Let's add a test before merging."),
        ("Triage it.", "Good catch, I'll fix the docs in the next release."),
        ("Print line 3.", "read_file(path='a.py')"),
        ("Make test data.", '{"name": "get_weather", "arguments": {"path": "x"}}'),
        ("Fix the bug.", "Calling the tool <tool_call>{...}</tool_call>"),
        ("Do not change files. Output the change as a patch.", PATCH),
        ("What would you do first?", "I'll start by reading the parser."),
    ],
)
def test_a_reply_that_could_be_either_is_left_to_the_model(task, reply):
    assert judge(reply, task).is_certain is False


@pytest.mark.parametrize(
    "task", ["Plan the change.", "Write a short plan for the flag.", "How would you add it?"]
)
def test_a_plan_is_an_answer_if_it_was_asked_for(task):
    assert judge(PLAN, task) is None
    assert judge("Let me read the parser first.", task) == NonAnswer("announced_step")


def test_a_plan_is_no_answer_to_a_task_that_asks_for_the_work():
    assert judge(PLAN, "Implement the plan in PLAN.md.") == NonAnswer("announced_step")
    assert judge(PLAN, "Add a flag.", is_planner=True) is None


def test_any_text_before_a_closing_summary_leaves_it_an_answer():
    chance = random.Random(1)
    for _ in range(200):
        pieces = chance.choices([*STEPS, "\n", " ", '"', "{", ":", "- "], k=chance.randint(0, 6))
        assert judge("\n".join(pieces) + "\n\nI fixed it, and the tests pass.") is None
