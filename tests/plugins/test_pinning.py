import json
import shutil
from pathlib import Path

import pytest

from harness import CHECKOUT, call, say, tree

FILES = {
    "agents/helper.md": '---\ndescription: Helps.\nchecks: sh "$PLUGIN_DIR/ok.sh"\n---\nHelp.',
    "rules/tone.md": "Be gentle.",
    "skills/fold/SKILL.md": "---\nname: fold\ndescription: Folds.\n---\nFold it.",
    "ok.sh": "true",
}


def first_message(synapse):
    return synapse.json("prompt", "dump", "task")["messages"][0]["text"]


def test_it_applies_only_once_it_is_used(synapse, plugins, repo):
    about = plugins.install(FILES)
    assert (about["agents"], about["skills"], about["rules"]) == (
        ["helper"],
        ["fold"],
        ["rules/tone.md"],
    )
    assert (plugins.states, "gentle" in first_message(synapse)) == (
        {"kit@1.0.0": "installed"},
        False,
    )
    assert not any(mode & 0o222 for mode, _ in tree(about["path"]).values())
    synapse.ok("plugin", "use", "kit")
    lock = json.loads((repo / ".synapse" / "plugins.lock").read_text())
    assert lock["plugins"] == {"kit": {"version": "1.0.0", "sha256": about["sha256"]}}
    assert ("Be gentle." in (text := first_message(synapse)), "fold: Folds." in text) == (
        True,
        True,
    )
    assert synapse.json("agent", "show", "helper")["scope"] == "plugin"
    assert synapse.json("skill", "list")[0]["scope"] == "plugin"


def test_a_repositorys_lock_alone_activates_nothing(synapse, model, plugins):
    plugins.use(FILES)
    synapse.env["SYNAPSE_DATA_DIR"] = str(synapse.home / "another user")
    model.script(say("Done."))
    assert "not installed" in synapse.exec("go").warnings[0]
    assert plugins.states == {"kit@1.0.0": "missing"}
    plugins.install(FILES)
    assert "synapse plugin use kit@1.0.0" in synapse.exec("go").warnings[0]
    assert [b"gentle" in request.raw for request in model.requests] == [False, False]


@pytest.mark.parametrize("change", ["byte", "mode", "added", "removed", "link", "pin"])
def test_any_change_stops_a_run(synapse, model, plugins, repo, change):
    about = plugins.use(FILES)
    (folder := Path(about["path"])).chmod(0o755)
    (script := folder / "ok.sh").chmod(0o755 if change == "mode" else 0o644)
    lock = repo / ".synapse" / "plugins.lock"
    {
        "byte": lambda: script.write_text("trUe"),
        "mode": lambda: None,
        "added": lambda: (folder / "__pycache__").write_text(""),
        "removed": script.unlink,
        "link": lambda: (folder / "more").symlink_to("ok.sh"),
        "pin": lambda: lock.write_text(lock.read_text().replace(about["sha256"], "0" * 64)),
    }[change]()
    result = synapse.exec("go")
    assert (result.exit_code, result.error["kind"], model.requests) == (2, "plugin_mismatch", [])
    assert plugins.states == {"kit@1.0.0": "mismatch"}
    assert synapse.run("plugin", "use", "kit").code == (0 if change == "pin" else 2)


def test_a_session_is_not_resumed_under_another_pin_and_rollback_returns(synapse, model, plugins):
    plugins.use(FILES, version="1.9.0")
    model.script(say("Done."))
    synapse.exec("go")
    assert synapse.json("plugin", "rollback")["error"]["kind"] == "no_pin"
    plugins.install(FILES, version="1.10.0")
    assert synapse.json("plugin", "use", "kit")["version"] == "1.10.0"
    assert synapse.resume("--last", "more").error["kind"] == "plugin_mismatch"
    synapse.ok("plugin", "rollback")
    assert plugins.states == {"kit@1.9.0": "active", "kit@1.10.0": "installed"}
    assert synapse.resume("--last", "more").exit_code == 0


def test_rollback_does_not_accept_what_the_locks_history_names(synapse, plugins, repo):
    planted = plugins.install(version="0.1")
    plugins.use()
    lock = json.loads((path := repo / ".synapse" / "plugins.lock").read_text())
    lock["history"] = [{key: planted[key] for key in ("name", "version", "sha256")}]
    path.write_text(json.dumps(lock))
    assert "never accepted" in synapse.json("plugin", "rollback")["error"]["message"]


def test_a_version_is_installed_once(synapse, plugins):
    assert plugins.install(FILES) == plugins.install(FILES | {".git/HEAD": "litter"})
    changed = plugins.make({"ok.sh": "false"})
    assert synapse.json("plugin", "install", changed)["error"]["kind"] == "exists"


def test_materialize_overrides_and_never_overwrites(synapse, model, plugins, repo, bubblewrap):
    plugins.use(FILES)
    for path in ("rules/tone.md", "kit/agents/helper.md"):
        copy = Path(synapse.json("plugin", "materialize", path)["path"])
        copy.write_text(copy.read_text().replace("gentle", "blunt").replace("Help.", "Hinder."))
    for path in ("rules/tone.md", "ok.sh", "../../config.toml", "agents/none.md"):
        assert synapse.run("plugin", "materialize", path).code == 2
    synapse.play(flags=["--agent", "helper"])
    raw = model.requests[0].raw
    assert (b"blunt" in raw, b"gentle" in raw, b"Hinder." in raw) == (True, False, True)
    assert (synapse.result.checks[0]["passed"], synapse.result.warnings) == (True, [])


def test_requirements_hold_at_use_and_at_remove(synapse, plugins):
    plugins.install(name="top", requires={"plugins": {"kit": ">=2"}})
    plugins.use()
    assert "1.0.0 is in use" in synapse.json("plugin", "use", "top")["error"]["message"]
    plugins.use(version="2.0.0")
    synapse.ok("plugin", "use", "top")
    before = plugins.states
    assert [synapse.run("plugin", *words).code for words in (["rollback"], ["remove", "kit"])] == [
        2,
        2,
    ]
    assert plugins.states == before
    synapse.ok("plugin", "remove", "top", "--keep")
    synapse.ok("plugin", "remove", "kit")
    assert plugins.states == {"top@1.0.0": "installed"}
    assert not (synapse.data / "plugins" / "kit").exists()


TOOL = {"name": "t", "description": "d", "command": "true"}


@pytest.mark.parametrize(
    ("manifest", "files", "cause"),
    [
        ({}, {"plugin.json": '{"name": "../up", "version": "1"}'}, "name: it must be"),
        ({}, {"plugin.json": '{"name": "a"}'}, "version: it is missing"),
        ({}, {"plugin.json": "{"}, "not one JSON value"),
        ({"version": "1.x"}, {}, "Invalid version"),
        ({"format": 2}, {}, "format"),
        ({"allow": ["shell"]}, {}, "allow: unknown key"),
        ({"requires": {"synapse": ">=99"}}, {}, "this Synapse is"),
        ({"requires": {"plugins": {"b": "newest"}}}, {}, "requires.plugins.b"),
        ({"hooks": [{"event": "start", "command": "true"}]}, {}, "hooks.0.event"),
        ({"hooks": [{"event": "finish", "command": "x", "tools": ["Bash"]}]}, {}, "names no tool"),
        ({"tools": [TOOL, TOOL]}, {}, "tools.1: its name is taken"),
        ({"tools": [TOOL | {"input_schema": {"type": 1}}]}, {}, "tools.0"),
        ({}, {"agents/a.md": "---\nmode: yolo\n---"}, "agents/a.md: mode: unknown key"),
        ({}, {"skills/a/SKILL.md": "No front matter."}, "skills/a/SKILL.md"),
        ({}, {"/".join("d" * 20): ""}, "nested"),
    ],
)
def test_verify_and_install_name_what_is_wrong(synapse, plugins, manifest, files, cause):
    folder = plugins.make(files, **manifest)
    for command in ("verify", "install"):
        assert cause in synapse.json("plugin", command, folder)["error"]["message"]
    assert plugins.states == {}


def test_links_are_refused_in_a_plugin_and_on_the_way_to_the_lock(synapse, plugins, repo):
    plugins.install()
    ((folder := plugins.make(name="leak")) / "key").symlink_to(synapse.home)
    assert "is a link" in synapse.json("plugin", "install", folder)["error"]["message"]
    (repo / ".synapse").symlink_to(synapse.home)
    assert synapse.run("plugin", "use", "kit").code == 2
    assert not (synapse.home / "plugins.lock").exists()


def test_a_damaged_lock_is_reported_and_kept_and_a_resaved_one_is_read(synapse, plugins, repo):
    plugins.use()
    lock = repo / ".synapse" / "plugins.lock"
    lock.write_bytes(b"\xef\xbb\xbf" + lock.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert plugins.states == {"kit@1.0.0": "active"}
    lock.write_text('{"version": 2}')
    assert (synapse.run("plugin", "use", "kit").code, synapse.exec("go").exit_code) == (2, 2)
    assert lock.read_text() == '{"version": 2}'


def test_concurrent_commands_lose_no_pin(synapse, plugins):
    names = [plugins.install(name=f"p{number}")["name"] for number in range(6)]
    processes = synapse.start_together(["plugin", "use", name] for name in names)
    assert [process.wait() for process in processes] == [0] * 6
    assert set(plugins.states.values()) == {"active"}


def test_its_mcp_server_needs_trust(synapse, plugins):
    server = {"command": "python3", "args": ["${PLUGIN_DIR}/plain_server.py"]}
    shutil.copy(CHECKOUT / "tests" / "mcp" / "plain_server.py", plugins.make())
    plugins.use(mcp_servers={"srv": server})
    step = call("mcp__kit-srv__echo", text="hi")
    assert "no tool named" in synapse.play(step, mode="full-access")[0]
    synapse.ok("mcp", "trust", "kit-srv")
    assert synapse.play(step, flags=["--allow", "mcp__kit-srv"]) == ["echo: hi"]
