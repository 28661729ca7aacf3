import re

from harness import Terminal, call, calls, chunk, say, stream, wait_until
from harness.calc import FIX, SKIP, UNITTEST, commit_project, work

HOSTILE = "\x1b]0;title\x07[bold]x[/nope]\n::set-output name=a::b\r  ::error::x ##[group]y"


def test_a_ci_log_gets_one_plain_line_a_step(synapse, model):
    model.script(call("shell", command="seq 100; exit 2"), call("glob", pattern="*"), say("Done."))
    lines = synapse.exec("go", "--check", "true", mode="auto").stderr.splitlines()
    assert [re.sub(r" \([\d.]+ s\)|, [\d.]+ s$", "", line) for line in lines] == [
        "synapse: test-model (env), auto in bubblewrap",
        "tool: shell seq 100; exit 2 → exit code 2",
        "tool: glob * → ok",
        "check: true → passed",
        "completed: 3 turns, 0 files changed, 300 tokens in, 30 out",
    ]


def test_quiet_prints_no_progress_and_verbose_prints_tool_output(synapse):
    synapse.shell("expr 6 '*' 7", flags=["-q"])
    assert synapse.result.stderr == ""
    synapse.shell("expr 6 '*' 7", flags=["-v"])
    assert "  | 42\n" in synapse.result.stderr


def test_text_never_becomes_a_control_code_or_a_workflow_command(synapse, repo):
    (repo / "hostile").write_text(HOSTILE)
    steps = calls(("read_file", {"path": "hostile"}), (HOSTILE, {}), text=HOSTILE)
    synapse.play(steps, call("shell", command="cat hostile"), flags=["-v"])
    assert "set-output" in synapse.result.stderr
    assert not re.search(r"[\x1b\x07\r]|(^|\s)::|##\[", synapse.result.stderr)


def test_a_terminal_shows_tools_diffs_checks_and_tokens_in_colour(synapse, model, bubblewrap):
    edit = ("edit_file", {"path": "README.md", "old_string": "hello", "new_string": "bye"})
    model.script(calls(edit, text=HOSTILE), say("Done."))
    terminal = Terminal(synapse, "exec", "go", "--permission-mode", "auto", "--check", "true")
    code, stdout, screen = terminal.finish()
    assert (code, stdout) == (0, "Done.\n")
    for part in ("edit_file README.md", "\x1b[32m  +bye", "true → passed", "200 tokens in"):
        assert part in screen
    assert "[bold]x[/nope]" in screen
    assert "\x1b]0;" not in screen


def test_a_terminal_shows_text_while_it_streams(synapse, model):
    model.script(stream(chunk(content="Thinking aloud"), end="hold"))
    terminal = Terminal(synapse, "exec", "go")
    wait_until(lambda: "Thinking aloud" in terminal.screen)
    terminal.process.terminate()
    code, stdout, screen = terminal.finish()
    assert (code, stdout) == (143, "")
    assert screen.rfind("\x1b[?25h") > screen.rfind("\x1b[?25l"), "the cursor stayed hidden"


def test_no_color_is_honoured(synapse, model):
    synapse.env["NO_COLOR"] = "1"
    model.script(call("glob", pattern="*"), say("Done."))
    screen = Terminal(synapse, "exec", "go").finish()[2]
    assert "glob" in screen
    assert not re.search(r"\x1b\[(\d+;)*3\d[;m]", screen)


def test_a_terminal_shows_attempts_doubts_and_what_was_proved(synapse, model, repo, bubblewrap):
    commit_project(repo)
    model.script(*work(SKIP), *work(FIX))
    flags = ["--check", UNITTEST, "--check-rounds", "0", "--attempts", "2"]
    code, _, screen = Terminal(synapse, "fix", *flags, "--hidden-check", "true held-out").finish()
    steps = [
        "check before: ",
        "doubt: ",
        "attempt 2 of 2",
        "hidden check",
        "verified: failed before",
    ]
    assert (code, sorted(steps, key=screen.index)) == (0, steps)
    assert ("sha256" in screen, "held-out" in screen) == (False, False)
