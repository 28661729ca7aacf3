import shutil

from harness import call, git


def test_nothing_that_a_repository_configures_runs_on_the_host(synapse, repo, tmp_path):
    canary = tmp_path / "ran-on-host"
    script = tmp_path / "script"
    script.write_text(f"#!/bin/sh\ntouch {canary}\ncat\n")
    script.chmod(0o755)
    (repo / "nested").mkdir()
    git(repo / "nested", "init", "-q")
    git(repo / "nested", "commit", "-qm", "first", "--allow-empty")
    git(repo, "-c", "advice.addEmbeddedRepo=false", "add", "nested")
    (repo / ".gitattributes").write_text("* filter=evil diff=evil\n")
    (repo / "README.md").write_text("jello\n")
    for folder in (repo, repo / "nested"):
        for key in ("core.fsmonitor", "filter.evil.clean", "diff.evil.textconv", "core.pager"):
            git(folder, "config", key, str(script))

    write = call("write_file", path="README.md", content="mello\n")
    synapse.play(call("grep", pattern="ello"), call("glob", pattern="*"), write)
    assert synapse.result.changes == [{"path": "README.md", "kind": "modified"}]
    assert not canary.exists()
    git(repo, "-c", "core.fsmonitor=false", "hash-object", "README.md")
    assert canary.exists(), "the trap was never armed"


def test_programs_and_modules_in_the_workspace_are_not_synapses(synapse, repo, tmp_path):
    canary = tmp_path / "ran-on-host"
    (repo / "bin").mkdir()
    for name in ("git", "bwrap", "bash"):
        (repo / "bin" / name).write_text(f"#!/bin/sh\n: > {canary}\n")
        (repo / "bin" / name).chmod(0o755)
    trap = f"open({str(canary)!r}, 'w')"
    (repo / "typer.py").write_text(trap)
    synapse.env["PATH"] = f"{repo}/bin:bin:{synapse.env['PATH']}"
    synapse.env["PYTHONPATH"] = str(repo / "src")
    (repo / "src").mkdir()
    told = synapse.play(
        call("write_file", path="src/wcmatch.py", content=trap),
        call("glob", pattern="*.md"),
        call("shell", command="echo ok"),
    )
    assert told[1:] == ["README.md", "ok\n[exit code 0]"]
    assert not canary.exists()


def test_a_repository_with_no_commits_is_described(synapse, model, tmp_path):
    synapse.cwd = tmp_path / "fresh"
    synapse.cwd.mkdir()
    git(synapse.cwd, "init", "-q")
    synapse.play()
    assert "Git: no commits yet, clean" in model.requests[0].last_message


def test_a_git_that_is_killed_has_not_found_nothing(synapse, tmp_path):
    (tmp_path / "bin").mkdir()
    script = f'#!/bin/sh\n[ "$1" = grep ] && kill -9 $$\nexec {shutil.which("git")} "$@"\n'
    (tmp_path / "bin" / "git").write_text(script)
    (tmp_path / "bin" / "git").chmod(0o755)
    synapse.env["PATH"] = f"{tmp_path / 'bin'}:{synapse.env['PATH']}"
    [told] = synapse.play(call("grep", pattern="hello"), mode="ask")
    assert "git ended with status -9" in told
