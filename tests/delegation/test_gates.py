import pytest

from harness import call, calls, once, say
from synapse.core.messages import Pending
from synapse.delegation.gates import gates_meant_by
from synapse.delegation.profile import NamedGate

GATE = "gates:\n  - name: ship\n    ask: May it go out?\n    before: write_file(out/**)"
ASK = call("gate", name="ship", summary="Version 2 is ready.")
SHIP = call("write_file", path="out/v2", content="")


@pytest.fixture(autouse=True)
def _a_profile_with_a_gate(synapse):
    synapse.profile("shipper", GATE)


def test_what_a_gate_holds_waits_for_a_person_even_under_yolo(synapse, model, repo):
    model.script(SHIP, ASK, SHIP, say("Shipped."))
    result = synapse.exec("go", "--agent", "shipper", mode="full-access")
    assert (result.exit_code, result.changes, len(result.denials)) == (6, [], 1)
    assert (result.pending["kind"], result.pending["preview"]) == ("gate", "Version 2 is ready.")
    assert synapse.resume("--last", mode="full-access").exit_code == 6
    assert synapse.resume("--last", "--approve", mode="full-access").exit_code == 0
    (repo / "out" / "v2").unlink()
    assert synapse.exec("last", mode="full-access", command="replay").changes[0]["path"] == "out/v2"


def test_a_gate_holds_a_patch_that_moves_a_file_to_its_path(synapse, model):
    move = "*** Begin Patch\n*** Update File: README.md\n*** Move to: out/v2\n*** End Patch"
    model.script(call("apply_patch", input=move), ASK)
    result = synapse.exec("go", "--agent", "shipper", mode="full-access")
    assert (result.changes, len(result.denials)) == ([], 1)


def test_a_rejected_or_skipped_gate_fails_the_run(synapse, model):
    model.script(ASK, SHIP, say("Shipped."))
    synapse.exec("go", "--agent", "shipper", mode="full-access")
    result = synapse.resume("--last", "--reject", mode="full-access")
    assert (result.exit_code, result.error["kind"], result.changes) == (3, "gate_not_passed", [])


def test_a_gate_stays_passed_for_its_prompt_alone(synapse, model):
    model.script(ASK, call("give_up", reason="later"), say("Done."))
    synapse.exec("go", "--agent", "shipper")
    codes = [synapse.resume("--last", *more).exit_code for more in (["--approve"], [], ["again"])]
    assert codes == [4, 0, 3]


def test_a_gate_needs_a_session(synapse):
    assert synapse.exec("go", "--agent", "shipper", "--ephemeral").status == "invalid"


def test_a_parents_gate_holds_its_children(synapse, model):
    model.script(call("delegate", agent="implementer", task="ship"), ASK)
    model.script_for("ship", SHIP, say("Held."))
    result = synapse.exec("go", "--agent", "shipper", "--tool", "delegate", mode="full-access")
    assert (result.exit_code, result.changes) == (6, [])


def test_a_grandchilds_gate_pauses_the_run_and_it_goes_on_where_it_was(synapse, model, repo):
    model.script(call("delegate", agent="controller", task="manage", background=True), say("Done."))
    model.script_for("manage", call("delegate", agent="shipper", task="ship"), say("Managed."))
    model.script_for("ship", call("read_file", path="README.md"), ASK, SHIP, say("Shipped."))
    result = synapse.exec("go", "--agent", "controller", mode="full-access")
    assert (result.exit_code, result.pending["agents"]) == (6, ["controller-1", "shipper-1"])
    result = synapse.resume("--last", "--approve", mode="full-access")
    assert (result.answer, result.changes[0]["path"]) == ("Done.", "out/v2")
    assert "hello" in model.asked("ship")[-1].results[0]
    assert 'job="controller-1" status="completed"' in model.results[0]


@pytest.mark.parametrize("verdict", ["--approve", "--reject"])
def test_a_childs_approval_pauses_the_run(synapse, model, repo, verdict):
    synapse.ok("permissions", "ask", "delegate")
    model.script(call("delegate", agent="implementer", task="write"), say("Done."))
    model.script_for("write", SHIP, call("write_file", path="more", content=""), say("Wrote."))
    first = synapse.exec("go", "--tool", "delegate", "--pause-for-approval")
    later = [synapse.resume("--last", flag) for flag in ("--approve", verdict)]
    assert [r.pending["summary"] for r in (first, *later)] == [
        "implementer: write",
        "out/v2",
        "more",
    ]
    assert ((repo / "out").exists(), (repo / "more").exists()) == (verdict == "--approve", False)
    assert synapse.resume("--last", "--approve").exit_code == 0


def test_a_childs_rejected_gate_holds_its_parent_too(synapse, model):
    model.script(call("delegate", agent="shipper", task="ship"), SHIP, say("Shipped it myself."))
    model.script_for("ship", ASK, call("give_up", reason="They said no."))
    synapse.exec("go", "--agent", "controller", mode="full-access")
    results = [synapse.resume("--last", *more, mode="full-access") for more in (["--reject"], [])]
    assert [(r.error["kind"], r.changes) for r in results] == [("gate_not_passed", [])] * 2


def test_a_gate_cannot_be_edited_away_while_the_run_waits(synapse, model):
    model.script(ASK, SHIP, say("Shipped."))
    synapse.exec("go", "--agent", "shipper", mode="full-access")
    synapse.profile("shipper")
    assert (
        synapse.resume("--last", "--reject", mode="full-access").error["kind"] == "profile_changed"
    )


def test_a_gated_profile_holds_up_no_other_child(synapse, model):
    model.script(calls(*[("delegate", {"agent": "explore", "task": "part"})] * 2), say("Done."))
    model.script_for("part", once(lambda: len(model.asked("part")) % 2 == 0, say("Seen.")))
    assert synapse.exec("go", "--agent", "controller").exit_code == 0
    assert synapse.exec("go", "--agent", "controller", "--ephemeral").exit_code == 0
    assert [b"shipper" in model.asked("go")[at].raw for at in (0, -1)] == [True, False]


def test_a_rejection_holds_even_if_redaction_has_spoilt_the_logged_call(synapse, model, repo):
    secret = "hunter2-9\\"
    synapse.env["DB_PASSWORD"] = secret
    model.script_for("ship", call("gate", name="ship", summary=f"It uses {secret}"), say("No."))
    model.script(call("delegate", agent="shipper", task="ship"), SHIP, say("Shipped."))
    assert synapse.exec("go", "--tool", "delegate", mode="full-access").exit_code == 6
    result = synapse.resume("--last", "--reject", mode="full-access")
    assert (result.exit_code, result.changes) == (3, [])
    assert result.denials[-1]["reason"] == "a person has rejected the gate ship"


def test_a_rejection_names_its_gate_whatever_the_summary_says():
    gates = [NamedGate("plan", "Is it sound?"), NamedGate("ship", "May it go out?")]
    pending = Pending(
        "gate", "gate", "plan: reworded", arguments='{"name": "ship", "summary": "."}'
    )
    assert gates_meant_by(pending, gates) == gates[1:]
