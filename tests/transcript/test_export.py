"""`session show` and `session export`."""

import json
from html.parser import HTMLParser

import pytest

from harness import KEY, call, say
from harness.calc import FIX, SKIP, UNITTEST, commit_project, work

MARKUP = "<script>alert(1)</script><img src=x onerror=alert(1)>\n````\n# heading \x1b[2J"


@pytest.fixture
def session(synapse, model):
    model.script(
        call("shell", command="echo 'by <b>shell</b>' >> README.md; cat key"),
        call("write_file", path="../outside", content=""),
        call("write_file", path="<i>.txt", content=MARKUP),
        say(MARKUP),
    )
    (synapse.cwd / "key").write_text(KEY)
    return synapse.exec(MARKUP, "--check", "grep shell README.md", mode="auto").session_id


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def test_the_page_tells_everything_as_text_and_loads_nothing(synapse, session, tmp_path):
    synapse.ok("session", "export", session, "-o", tmp_path / "run.html")
    page = Page((tmp_path / "run.html").read_text())
    for fact in (
        "+by <b>shell</b>",
        "<i>.txt",
        "grep shell README.md",
        "denied",
        "440",
        "<script>",
    ):
        assert fact in page.text
    assert page.tags.isdisjoint({"script", "img", "i", "link", "iframe", "a"})
    assert page.attributes.isdisjoint({"src", "href", "onerror"})
    assert KEY not in page.text


def test_markdown_keeps_what_others_wrote_inside_fences(synapse, session):
    from markdown_it import MarkdownIt

    text = synapse.ok("session", "export", "1").stdout
    page = Page(MarkdownIt().render(text))
    assert page.tags.isdisjoint({"script", "img", "i", "b"})
    assert ("+by <b>shell</b>" in page.text, "# heading" in page.text) == (True, True)
    assert "\x1b" not in text


def test_show_and_json_hold_each_runs_result(synapse, session):
    shown = synapse.json("session", "show", session)
    assert (shown["status"], shown["turns"], shown["usage"]["input_tokens"]) == (
        "completed",
        4,
        400,
    )
    assert len(shown["runs"][0]["result"]["changes"]) == 2
    exported = json.loads(synapse.ok("session", "export", session, "--format", "json").stdout)
    assert exported == {**shown, "records": synapse.session(session)}
    text = synapse.ok("session", "show", session).stdout
    assert ("Prompt 1" in text, "README.md" in text, "\x1b" in text) == (True, True, False)


def test_every_report_says_what_was_proved_or_doubted(synapse, model, repo, tmp_path, bubblewrap):
    commit_project(repo)
    synapse.env["GITHUB_STEP_SUMMARY"] = str(tmp_path / "summary.md")
    model.script(*work(SKIP), *work(FIX))
    flags = ["--check", f"{UNITTEST} # <img>", "--hidden-check", "true held-out"]
    result = synapse.exec(*flags, "--check-rounds", "0", "--attempts", "2", command="fix")
    first, second = (attempt["session_id"] for attempt in result.attempts)

    def reports(session):
        page = Page(synapse.ok("session", "export", session, "--format", "html").stdout)
        assert "img" not in page.tags
        markdown = synapse.ok("session", "export", session).stdout
        for text in (page.text.lower(), markdown.lower()):
            assert ("check before" in text, "check in a clean copy" in text) == (True, True)
        return [page.text, markdown, synapse.ok("session", "show", session).stdout]

    for text in reports(first):
        assert ("fewer_tests: The check" in text, f"session {second}" in text) == (True, True)
    for text in (*reports(second), (tmp_path / "summary.md").read_text()):
        assert "failed before, passes now, 2 tests, clean copy, hidden check passed" in text
        assert f"1: unverified with test-model, session {first}" in text
        assert ("2: completed" in text, "held-out" in text) == (True, False)
