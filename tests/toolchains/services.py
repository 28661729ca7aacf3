"""The servers that a job uses: a package repository and a database."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from harness import need, wait_until

DATABASE_ADDRESS = "127.0.0.2"
"""Not the address of `localhost`, so that only the service's name leads to it."""


class _QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def serving(folder):
    """Serves a folder on loopback, and gives its URL. No sandbox is allowed to reach it."""
    handler = partial(_QuietHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def postgres():
    """Runs a new PostgreSQL server that trusts the user `app`, and gives its port."""
    initdb = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    need(initdb, "PostgreSQL is not installed")
    with socket.create_server((DATABASE_ADDRESS, 0)) as probe:
        port = str(probe.getsockname()[1])
    # PostgreSQL does not run as root, and no other user can enter pytest's folders.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        options = {"user": user, "cwd": folder, "env": {"PGDATA": folder}}
        create = [initdb, "--username=app", "--auth=trust", "--encoding=UTF8", "--no-sync"]
        subprocess.run(create, check=True, **options)
        start = [initdb.with_name("postgres"), "-h", DATABASE_ADDRESS, "-p", port, "-k", "", "-F"]
        ask = [initdb.with_name("pg_isready"), "-q", "-h", DATABASE_ADDRESS, "-p", port, "-Uapp"]
        with subprocess.Popen(start, **options) as server:
            try:
                wait_until(lambda: subprocess.run(ask, **options).returncode == 0)
                yield port
            finally:
                server.send_signal(signal.SIGINT)
