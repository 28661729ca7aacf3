import json
import runpy

import jsonschema
import pytest

from harness import CHECKOUT, call, http, say

SCRIPT = CHECKOUT / "scripts" / "generate_docs.py"


def schema(name):
    return json.loads((CHECKOUT / "docs" / "schemas" / f"{name}.json").read_text())


def test_what_is_generated_is_up_to_date():
    stale = [
        p.name for p, text in runpy.run_path(str(SCRIPT))["generated"]() if p.read_text() != text
    ]
    assert stale == [], f"run {SCRIPT.name}"


def test_real_output_matches_the_schemas_and_altered_output_does_not(synapse, model, bubblewrap):
    model.script(
        http(429, {}, retry_after="0"),
        call("write_file", path="a", content="b"),
        call("read_file", path="/etc/passwd"),
        say("Done."),
        call("ask_user", question="Why?"),
    )
    model.script_for("Review the", call("report_finding", text="Bad."), say("One."))
    flags = ["--check", "true", "--review", "--pause-for-approval", "--permission-mode", "auto"]
    lines = list(map(json.loads, synapse.run("exec", "go", *flags, "--jsonl").stdout.splitlines()))
    assert len({line["type"] for line in lines}) >= 13
    events, results = (
        jsonschema.Draft202012Validator(schema(name)) for name in ("event", "result")
    )
    for line in lines:
        events.validate(line)
    for result in (lines[-1], synapse.json("exec", "--no-such-flag")):
        results.validate(result)
    with pytest.raises(jsonschema.ValidationError):
        results.validate(lines[-1] | {"status": "fine"})


def test_every_flag_is_explained():
    script = runpy.run_path(str(SCRIPT))
    for name, command in script["leaves"](script["load"](None), "synapse"):
        explained = script["options_of"](command)
        for each in command.params:
            if each.param_type_name == "option" and not each.hidden:
                assert any(each.opts[0] in flag and explained[flag] for flag in explained), name
