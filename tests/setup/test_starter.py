def test_init_writes_files_that_a_run_accepts_and_overwrites_nothing(synapse, repo):
    (repo / "sub").mkdir()
    synapse.cwd = repo / "sub"
    assert synapse.json("init")["created"] == ["AGENTS.md", ".synapse/config.toml"]
    synapse.play(mode="ask")
    (repo / "AGENTS.md").write_text("mine")
    assert synapse.json("init")["created"] == []
    assert (repo / "AGENTS.md").read_text() == "mine"


def test_init_writes_through_no_link(synapse, repo, tmp_path):
    (tmp_path / "outside").mkdir()
    (repo / "AGENTS.md").symlink_to(tmp_path / "outside" / "a")
    (repo / ".synapse").symlink_to(tmp_path / "outside")
    assert synapse.run("init").code == 2
    (repo / ".synapse").unlink()
    assert synapse.json("init")["kept"] == ["AGENTS.md"]
    assert list((tmp_path / "outside").iterdir()) == []


def test_init_does_not_take_the_data_directory_for_a_project(synapse):
    synapse.cwd = synapse.home
    assert (synapse.run("init").code, synapse.stored()) == (2, {})


def test_the_starter_config_makes_a_run_with_a_check_strict(synapse, repo):
    assert "synapse fix" in synapse.ok("init").stdout
    row = {"key": "strict", "value": True, "source": ".synapse/config.toml"}
    assert row in synapse.json("config", "show")["settings"]
    explain = ["permissions", "explain", "shell", "make", "--yolo"]
    in_sandbox = "allow (mode full-access, strict): runs in the sandbox\n"
    assert "on the host" in synapse.ok(*explain).stdout
    assert synapse.ok(*explain, "--strict").stdout == in_sandbox
    config = repo / ".synapse" / "config.toml"
    config.write_text(config.read_text().replace("checks = []", 'checks = ["true"]'))
    assert synapse.ok(*explain).stdout == in_sandbox
