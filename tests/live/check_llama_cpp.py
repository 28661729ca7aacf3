"""The real command against a server that we did not write: llama.cpp's `llama-server`.

This proves wiring, not ability. The model, SmolLM2-135M-Instruct, calls a tool only because the
chat template beside it shows it examples, and it could not carry out a real task.

A normal run does not collect this file. To opt in, with `llama-server` on PATH:

    pytest tests/live/check_llama_cpp.py

The first run downloads the model (270 MB) and converts it into pytest's cache folder.
"""

import json
import os
import shutil
import socket
import subprocess
from pathlib import Path

import httpx
import pytest

from harness import KEY, wait_until

INSTALL = "micromamba create -y -p DIR -c conda-forge 'llama.cpp=*=cpu*'"
MODEL = "smollm2"
CONTEXT = 4096

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def weights(pytestconfig):
    weights = pytestconfig.cache.mkdir("llama") / "smollm2.gguf"
    if not weights.exists():
        subprocess.run(
            ["uv", "run", "--no-project", HERE / "convert_model.py", weights], check=True
        )
    return weights


@pytest.fixture(scope="module")
def server(weights, tmp_path_factory):
    assert shutil.which("llama-server"), f"Put llama-server on PATH, for example with: {INSTALL}"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = f"--jinja --host 127.0.0.1 --port {port} -c {CONTEXT} -np 1 -n 64 --temp 0 -a {MODEL}"
    files = ["-m", weights, "--chat-template-file", HERE / "template.jinja"]
    home = tmp_path_factory.mktemp("llama")
    with (home / "server.log").open("wb") as log:
        process = subprocess.Popen(
            ["llama-server", *flags.split(), *files, "--api-key", KEY],
            env={"PATH": os.environ["PATH"], "HOME": home},
            stdout=log,
            stderr=log,
        )

    def is_ready():
        assert process.poll() is None, (home / "server.log").read_text()
        try:
            return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
        except httpx.TransportError:
            return False

    try:
        wait_until(is_ready)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        process.kill()
        process.wait()


@pytest.fixture(autouse=True, params=["openai", "responses", "anthropic"])
def _connected(request, synapse, server):
    synapse.env |= {"SYNAPSE_BASE_URL": server, "SYNAPSE_MODEL": MODEL}
    synapse.env["SYNAPSE_PROTOCOL"] = request.param


def test_the_provider_commands_work(synapse):
    assert synapse.json("provider", "models") == [MODEL]
    assert synapse.json("provider", "test")["ok"]


def test_a_bad_key_is_told_from_a_bad_url(synapse, server):
    synapse.env["SYNAPSE_BASE_URL"] = f"{server}/nowhere"
    assert synapse.json("provider", "test")["error"]["kind"] == "bad_url"
    synapse.env |= {"SYNAPSE_BASE_URL": server, "SYNAPSE_API_KEY": "wrong-key"}
    assert synapse.json("provider", "test")["error"]["kind"] == "auth"


def test_a_tool_call_and_its_result_make_the_round_trip(synapse, repo):
    (repo / "word.txt").write_text("pelican\n")
    ran = synapse.run("exec", "Read word.txt", "--jsonl", "--max-turns", "3")
    events = [json.loads(line) for line in ran.stdout.splitlines()]
    read = next(event for event in events if event["type"] == "tool.finished")
    assert (read["tool"], read["output"]) == ("read_file", "1\tpelican")
    assert (ran.code, "pelican" in events[-1]["answer"]) == (0, True)
    assert 0 < events[-1]["usage"]["cached_tokens"] < events[-1]["usage"]["input_tokens"]


def test_a_prompt_larger_than_the_window_is_named(synapse):
    result = synapse.exec(" ".join(map(str, range(CONTEXT))))
    assert (result.exit_code, result.error["kind"]) == (5, "context_overflow")
