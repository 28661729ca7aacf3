import json

import pytest

from harness import call


@pytest.fixture
def log(synapse):
    synapse.play(call("read_file", path="README.md"), mode="ask")
    return synapse.data / "logs" / "audit.jsonl"


def test_show_gives_all_records_or_one_sessions(synapse, log):
    first = synapse.result.session_id
    synapse.play(call("read_file", path="\x1b[2J"), mode="ask")
    assert synapse.json("audit", "show") == synapse.audit
    assert synapse.json("audit", "show", "--session", first) == synapse.audit[:5]
    assert "\x1b" not in synapse.ok("audit", "show").stdout
    assert synapse.run("audit", "show", "--session", "none").code == 2


def test_verify_finds_every_kind_of_damage_and_says_where(synapse, log):
    lines = log.read_text().splitlines(keepends=True)
    for damaged, where in [
        ([lines[0], lines[1].replace("allow", "deny"), *lines[2:]], "line 2"),
        ([lines[0], lines[1].replace("{", '{"tool": "other", ', 1), *lines[2:]], "line 2"),
        ([lines[0], *lines[2:]], "line 2"),
        ([lines[1], lines[0], *lines[2:]], "line 1"),
        (lines[1:], "line 1"),
        ([*lines, "nonsense\n"], "line 6"),
        ([*lines[:-1], lines[-1].replace(",", "", 1)], "line 5"),
    ]:
        log.write_text("".join(damaged))
        ran = synapse.run("audit", "verify", "--json")
        assert (ran.code, where in json.loads(ran.stdout)["error"]["message"]) == (1, True)


def test_only_the_head_shows_that_the_end_was_cut_off(synapse, log):
    head = ["--head", synapse.result.audit_head]
    assert synapse.json("audit", "verify", *head)["records"] == 5
    log.write_bytes(log.read_bytes()[:-30])
    assert "half a record" in synapse.ok("audit", "verify").stderr
    assert synapse.run("audit", "verify", *head).code == 1
    assert synapse.run("audit", "verify", "--head", "").code == 2


def test_the_chain_holds_through_rotation_under_parallel_runs(synapse, model):
    synapse.env["SYNAPSE_AUDIT_MAX_BYTES"] = "3000"
    model.script(call("read_file", path="README.md"))
    processes = synapse.start_together([["exec", "go", "--max-turns", "5"]] * 6)
    assert [process.wait() for process in processes] == [5] * 6
    assert synapse.json("audit", "verify")["records"] == 6 * (2 + 5 * 3)
    oldest, *others = sorted(synapse.data.glob("logs/audit.0*.jsonl"))
    assert len(others) > 5
    last = json.loads(oldest.read_text().splitlines()[-1])["hash"]
    oldest.unlink()
    assert "--start" in synapse.json("audit", "verify")["error"]["hint"]
    synapse.ok("audit", "verify", "--start", last)
