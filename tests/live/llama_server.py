"""llama.cpp's `llama-server` and its weights, for the live test and the `small_model` benchmark."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import httpx

from harness import KEY

INSTALL = "micromamba create -y -p DIR -c conda-forge 'llama.cpp=*=cpu*'"
ALIAS = "smollm2"
"""The model's name in requests."""

HERE = Path(__file__).parent


def program(name):
    found = shutil.which(name)
    assert found, f"Put {name} on PATH, for example with: {INSTALL}"
    return found


def converted(model, cache):
    """The GGUF file of a model on Hugging Face. The first call downloads and converts it."""
    weights = cache / f"{model.split('/')[-1]}.gguf"
    if not weights.exists():
        command = ["uv", "run", "--no-project", HERE / "convert_model.py", model, weights]
        subprocess.run(command, check=True)
    return weights


def quantized(model, cache, kind):
    """The same with smaller weights, of a `kind` such as Q8_0."""
    weights = cache / f"{model.split('/')[-1]}-{kind}.gguf"
    if not weights.exists():
        partial = weights.with_suffix(".partial")
        command = [program("llama-quantize"), converted(model, cache), partial, kind]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        partial.replace(weights)
    return weights


def is_ready(url):
    try:
        return httpx.get(f"{url}/health", trust_env=False).is_success
    except httpx.TransportError:
        return False


@contextmanager
def serving(weights, template, home, flags):
    """Runs a server at temperature 0 and the lowest priority, and gives its base URL."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    command = ["nice", "-n", "19", program("llama-server"), "-m", weights, "-a", ALIAS]
    command += ["--jinja", "--chat-template-file", template, "--temp", "0", "-np", "1"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--api-key", KEY, *flags.split()]
    log = home / "server.log"
    # A thread that spins while it waits for another wastes a busy machine's time.
    env = {"PATH": os.environ["PATH"], "HOME": home, "OMP_WAIT_POLICY": "passive"}
    with log.open("wb") as output:
        process = subprocess.Popen(command, env=env, stdout=output, stderr=output)
    try:
        # No deadline: on a busy machine, loading at this priority can take minutes.
        while not is_ready(url):
            assert process.poll() is None, log.read_text()
            time.sleep(0.1)
        yield f"{url}/v1"
    finally:
        process.kill()
        process.wait()
