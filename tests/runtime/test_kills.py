"""Nothing is lost to `kill -9` or a full disk. SYNAPSE_TESTS_KILLS=200 runs the whole series."""

import os
import random
import subprocess
import time

import pytest

from harness import PROTOCOLS, call, calls, need, say
from harness.oracle import validate

pytestmark = pytest.mark.usefixtures("bubblewrap")

TEXTS = [letter * 60_000 for letter in "abc"]
FLAGS = ("task", "--session-id", "s", "--check", "true")
EVENTS = 36
"""Of a run that is left alone."""


def turn(number):
    return calls(
        ("write_file", {"path": "large", "content": TEXTS[number]}),
        ("read_file", {"path": "README.md"}),
        ("glob", {"pattern": "*"}),
        ("shell", {"command": f"echo {number} >> ran; seq 20000"}),
        thought="Hm.",
    )


@pytest.mark.parametrize("seed", range(int(os.environ.get("SYNAPSE_TESTS_KILLS", "4"))))
def test_a_run_that_is_killed_at_any_moment_resumes(synapse, model, repo, seed):
    chance = random.Random(seed)
    synapse.env["SYNAPSE_PROTOCOL"] = PROTOCOLS[seed % 4]
    model.script(*map(turn, range(3)), say("Done."))
    events = max(0, chance.randrange(-2, EVENTS))
    synapse.cold |= events == 0  # This kill is meant for the start-up.
    process = synapse.start("exec", *FLAGS, "--permission-mode", "auto", "--jsonl")
    for _ in range(events):
        assert process.stdout.readline()
    time.sleep(chance.uniform(0, 0.02 if events else 1))
    process.kill()
    process.wait()
    large = repo / "large"
    assert not large.exists() or large.read_text() in TEXTS

    for protocol in chance.sample(PROTOCOLS, 4):
        synapse.env["SYNAPSE_PROTOCOL"] = protocol
        model.script(say("Done."))
        result = synapse.exec(*FLAGS, mode="auto")
        assert result.status == "completed", result.stderr
        validate(protocol, model.requests[-1].body)
    ran = (repo / "ran").read_text().split() if (repo / "ran").exists() else []
    assert ran == ["0", "1", "2"][: len(ran)]
    assert set(os.listdir(repo)) <= {".git", "README.md", "large", "ran"}
    synapse.ok("audit", "verify", "--head", result.audit_head)
    synapse.ok("session", "rewind", "s", "--to", "1")
    assert sorted(os.listdir(repo)) == [".git", "README.md"]


@pytest.fixture
def small_disk(synapse):
    synapse.data.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", synapse.data]
    need(subprocess.run(mount, capture_output=True).returncode == 0, "cannot mount a tmpfs")
    yield synapse.data
    subprocess.run(["umount", "--lazy", synapse.data], check=True)


@pytest.mark.root
@pytest.mark.parametrize("free", [0, 24, 48, 96])
def test_a_full_disk_is_a_clear_error_and_loses_nothing(synapse, model, repo, small_disk, free):
    synapse.shell("touch first", flags=["--session-id", "s"])
    before, space = synapse.stored(), os.statvfs(small_disk)
    (small_disk / "filler").write_bytes(bytes(space.f_bavail * space.f_frsize - free * 1024))
    model.script(call("shell", command="seq 3000 | tee -a grown; echo $RANDOM"))
    result = synapse.resume("s", "more", mode="auto")
    assert result.exit_code == 1
    assert "No space left" in result.error["message"]
    assert result.error["kind"] != "internal"

    (small_disk / "filler").unlink()
    after = synapse.stored()
    assert [name for name in before if not after[name].startswith(before[name])] == []
    model.script(say("Done."))
    assert synapse.resume("s", mode="auto").status == "completed"
    synapse.ok("audit", "verify")
    synapse.ok("session", "rewind", "s", "--to", "1")
    assert sorted(os.listdir(repo)) == [".git", "README.md"]
