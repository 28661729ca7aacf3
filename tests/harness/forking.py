"""Runs the command's entry point in a new process that has its imports done already.

Importing takes most of a short run, and the suite makes thousands. All else is as in any process:
arguments, environment, directory, streams, signals and exit code.
"""

import atexit
import os
import select
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

from harness import fork_client

_FOLDER = "SYNAPSE_TESTS_FORK_SERVER"


def start_server():
    """Start the fork server, which the processes that this one starts will share."""
    folder = Path(tempfile.mkdtemp(prefix="forks-"))
    with socket.socket(socket.AF_UNIX) as listener, (folder / "log").open("w") as log:
        listener.bind(str(folder / "socket"))
        listener.listen(128)
        server = subprocess.Popen(
            [sys.executable, Path(__file__).with_name("fork_server.py")],
            stdin=subprocess.PIPE,
            stdout=listener,
            stderr=log,
            cwd=folder,
            env={"HOME": str(folder), "LANG": "C.UTF-8", "PATH": os.defpath},
            start_new_session=True,
        )
    os.environ[_FOLDER] = str(folder)
    atexit.register(shutil.rmtree, folder)
    atexit.register(server.communicate)
    return server


def _server_file(name):
    return Path(os.environ[_FOLDER], name)


def write_launcher(path):
    """Write a program that does what `synapse` does, through the fork server."""
    words = [sys.executable, "-I", "-S", fork_client.__file__, str(_server_file("socket"))]
    path.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
    path.chmod(0o755)


class Forked:
    """A process from the fork server, with as much of `subprocess.Popen` as the tests use."""

    def __init__(self, prelude, arguments, *, cwd, env, stdin, stdout, stderr):
        self.returncode = None
        with ExitStack() as child_ends:
            self.stdin, first = _connect(stdin, child_ends, is_input=True)
            self.stdout, second = _connect(stdout, child_ends)
            self.stderr, third = _connect(stderr, child_ends)
            address = str(_server_file("socket"))
            env = {name: os.fspath(value) for name, value in env.items()}
            try:
                streams = [first, second, third]
                with fork_client.request(
                    address, streams, prelude, arguments, str(cwd), env
                ) as channel:
                    self._replies = channel.makefile("rb", buffering=0)
                self.pid = int(self._replies.readline())
            except (OSError, ValueError) as error:
                log = _server_file("log").read_text()
                raise RuntimeError(f"The fork server failed:\n{log}") from error

    def poll(self):
        if self.returncode is None and select.select([self._replies], [], [], 0)[0]:
            self.wait()
        return self.returncode

    def wait(self):
        if self.returncode is None:
            self.returncode = int(self._replies.readline())
            self._replies.close()
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def communicate(self, data=None):
        pool = ThreadPoolExecutor()
        stdout = pool.submit(_read_all, self.stdout)
        stderr = pool.submit(_read_all, self.stderr)
        pool.shutdown(wait=False)  # A test that times out must not wait for these.
        if self.stdin:
            with suppress(BrokenPipeError), self.stdin:
                self.stdin.write(data or b"")
        self.wait()
        return stdout.result(), stderr.result()


def _connect(stream, child_ends, is_input=False):
    """Return our end of a stream, if it is a pipe, and the descriptor for the child."""
    if stream == subprocess.DEVNULL:
        descriptor = os.open(os.devnull, os.O_RDWR)
        child_ends.callback(os.close, descriptor)
        return None, descriptor
    if stream != subprocess.PIPE:
        return None, stream if isinstance(stream, int) else stream.fileno()
    read_end, write_end = os.pipe()
    if is_input:
        child_ends.callback(os.close, read_end)
        return open(write_end, "wb"), read_end
    child_ends.callback(os.close, write_end)
    return open(read_end, "rb"), write_end


def _read_all(pipe):
    if pipe is None:
        return None
    with pipe:
        return pipe.read()
