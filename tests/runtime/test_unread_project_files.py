import pytest

from harness import say


@pytest.mark.parametrize(("folder", "count"), [("svc/a", 1), ("svc/a/src", 1), ("svc", 0)])
def test_a_project_file_below_the_root_is_named_as_unread(synapse, model, folder, count):
    model.script(say("Done."))
    (synapse.cwd / "svc/a/src").mkdir(parents=True)
    (synapse.cwd / "svc/a/.synapse").mkdir()
    (synapse.cwd / "svc/a/.synapse/config.toml").write_text('checks = ["false"]')
    result = synapse.exec("go", "-C", folder)
    assert (result.exit_code, len(result.warnings)) == (0, count)
    assert all("svc/a/.synapse/config.toml is not read" in text for text in result.warnings)
