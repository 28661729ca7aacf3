import pytest


def write_config(synapse, data):
    synapse.data.mkdir()
    (synapse.data / "config.toml").write_bytes(data)


@pytest.mark.parametrize(
    ("name", "mode"), [("ask", "ask"), ("workspace-auto", "auto"), ("yolo", "full-access")]
)
def test_the_mode_is_set_by_any_of_its_names(synapse, name, mode):
    assert synapse.json("permissions", "set", name) == {"mode": mode}
    assert (
        synapse.json("permissions", "show")["mode"] == synapse.json("permissions")["mode"] == mode
    )


def test_runs_use_the_saved_mode_unless_a_flag_says_otherwise(synapse, bubblewrap):
    assert synapse.json("permissions")["mode"] == "ask"
    synapse.run("permissions", "set", "auto")
    synapse.play(mode=None)
    assert synapse.result.sandbox == "bubblewrap"
    synapse.play(mode="ask")
    assert synapse.result.sandbox is None


def test_twenty_writers_of_the_config_are_all_kept(synapse, model):
    names = {f"p{number}" for number in range(20)}
    flags = ["--base-url", model.url, "-m", "m"]
    processes = synapse.start_together(["provider", "set", name, *flags] for name in names)
    assert [process.wait() for process in processes] == [0] * 20
    assert {row["name"] for row in synapse.json("provider", "list")} == {*names, "env"}


def test_a_bom_crlf_and_blank_lines_change_nothing(synapse):
    write_config(synapse, '\ufeff\r\n# режим\r\n[permissions]\r\n\r\nmode = "auto"'.encode())
    assert synapse.json("permissions")["mode"] == "auto"


@pytest.mark.parametrize(
    ("data", "named"),
    [
        (b"\n[permissions\n", "line 2"),
        (b"[permissions]\nmdoe = 'auto'\n", "permissions.mdoe: unknown key"),
        (b"[permissions]\nmode = 'wild'\n", "permissions.mode"),
        (b"version = 2\n", "version"),
        ("version = 1".encode("utf-16"), "UTF-8"),
        (b"a = " + b"[" * 5000, "nested"),
        (b"#" * 2**21, "1 MiB"),
    ],
    ids=["syntax", "key", "value", "version", "utf-16", "nesting", "size"],
)
def test_a_bad_file_is_reported_and_never_overwritten(synapse, data, named):
    write_config(synapse, data)
    ran = synapse.run("permissions", "set", "auto")
    assert ran.code == 2
    assert "config.toml" in ran.stderr
    assert named in ran.stderr
    assert (synapse.data / "config.toml").read_bytes() == data


def test_a_linked_config_stays_a_link(synapse, tmp_path):
    synapse.data.mkdir()
    (tmp_path / "dotfile.toml").write_text("")
    (synapse.data / "config.toml").symlink_to(tmp_path / "dotfile.toml")
    synapse.run("permissions", "set", "auto")
    assert 'mode = "auto"' in (tmp_path / "dotfile.toml").read_text()


def test_a_command_keeps_the_comments_that_a_person_wrote(synapse):
    text = '# mine\n[permissions]\nmode = "auto" # why\ndeny = [\n  "glob", # too slow\n]\n'
    write_config(synapse, text.encode())
    synapse.ok("permissions", "deny", "grep")
    synapse.ok("network", "allow", "example.com")
    assert synapse.json("permissions")["deny"] == ["glob", "grep"]
    assert all(f"# {words}" in synapse.stored()["config.toml"] for words in ("mine", "why", "too"))


def test_an_empty_list_in_a_file_with_comments_is_kept(synapse):
    write_config(synapse, b"# Mine.\n[providers.x.body]\nstop = []\n")
    synapse.ok("permissions", "deny", "shell")
    assert "stop = []" in (synapse.data / "config.toml").read_text()


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (b"[permissions]\nmod = 'auto'", "`mode`"),
        (b"[providers.x]\napi_key = 'k'", "--api-key-stdin"),
    ],
)
def test_an_unknown_key_comes_with_advice(synapse, text, advice):
    write_config(synapse, text)
    assert advice in synapse.json("permissions", "show")["error"]["message"]
