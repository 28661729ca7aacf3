from harness import call


def test_the_log_holds_all_that_the_model_was_sent(synapse, model, repo):
    synapse.play(call("read_file", path="README.md"), flags=["--check", "true"])
    header, prefix, *messages, result = synapse.session(synapse.result.session_id)
    assert (header["type"], header["version"], header["workspace"]) == ("session", 1, str(repo))
    assert header["options"]["checks"] == ["true"]
    system, *sent = model.requests[-1].messages
    assert prefix["system"] == system["content"]
    assert prefix["tools"] == [tool["function"] for tool in model.requests[-1].body["tools"]]
    assert [(m["role"], m["text"]) for m in messages] == [
        *((m["role"], m["content"] or "") for m in sent),
        ("assistant", "Done."),
    ]
    assert messages[1]["calls"][0]["id"] == messages[2]["call_id"]
    assert (result["type"], result["status"]) == ("result", "completed")


def test_a_run_without_long_output_leaves_only_its_logs(synapse):
    synapse.shell("true")
    assert list((synapse.data / "runs").iterdir()) == []
