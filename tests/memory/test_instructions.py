import pytest


def first_message(synapse):
    synapse.play()
    return synapse.model.requests[0].last_message


def test_files_are_read_from_the_root_down_to_the_working_directory(synapse, repo, tmp_path):
    for name, text in {
        "../AGENTS.md": "above",
        "AGENTS.md": "root-agents",
        "CLAUDE.md": "root-claude",
        "a/AGENTS.md": "nearest",
        "a/b/AGENTS.md": "below",
    }.items():
        (repo / name).parent.mkdir(exist_ok=True)
        (repo / name).write_text(f"rule:{text}")
    synapse.cwd = repo / "a"
    rules = [line for line in first_message(synapse).split("\n") if line.startswith("rule:")]
    assert rules == ["rule:root-agents", "rule:root-claude", "rule:nearest"]


def test_a_change_arrives_as_a_new_message(synapse, model, repo):
    (repo / "AGENTS.md").write_text("Use tabs.")
    synapse.shell("echo 'Use spaces.' > AGENTS.md", "true", "rm AGENTS.md")
    assert "Use tabs." in model.requests[3].messages[1]["content"]
    assert "Use spaces." in model.requests[1].last_message
    assert model.requests[2].messages[-1]["role"] == "tool"
    assert "no longer apply" in model.requests[3].last_message


def test_a_file_linked_to_the_other_is_given_once(synapse, repo):
    (repo / "AGENTS.md").write_text("Be brief.")
    (repo / "CLAUDE.md").symlink_to("AGENTS.md")
    assert first_message(synapse).count("Be brief.") == 1


@pytest.mark.parametrize("target", ["../outside", ".env", ".git/config"])
def test_a_link_to_what_the_agent_may_not_see_is_not_followed(synapse, repo, target):
    with (repo / target).open("a") as file:
        file.write("# canary\n")
    (repo / "AGENTS.md").symlink_to(target)
    assert "canary" not in first_message(synapse)
    assert "AGENTS.md was not read" in synapse.result.warnings[0]


def test_over_budget_the_nearest_file_is_kept_and_the_cut_is_a_warning(synapse, repo):
    (repo / "a").mkdir()
    (repo / "AGENTS.md").write_text("x" * 40_000 + "root-end")
    (repo / "a" / "AGENTS.md").write_text("y" * 40_000 + "nearest-end")
    synapse.cwd = repo / "a"
    message = first_message(synapse)
    assert "nearest-end" in message
    assert "root-end" not in message
    assert synapse.result.warnings[0].startswith("AGENTS.md was cut")


def test_a_bom_crlf_and_blank_lines_change_nothing(synapse, repo):
    (repo / "AGENTS.md").write_bytes("\ufeff\r\n# 规则\r\nBe brief.\r\n\r\n".encode())
    assert '"AGENTS.md">\n# 规则\nBe brief.\n</instructions>' in first_message(synapse)


def test_utf_16_is_a_warning_that_names_the_cause(synapse, repo):
    (repo / "AGENTS.md").write_text("Be brief.", encoding="utf-16")
    assert "<instructions" not in first_message(synapse)
    assert "UTF-16" in synapse.result.warnings[0]
