"""Runs the command's entry point in a new process that has its imports done already.

Importing takes over half of a short run, and the suite makes more than a thousand. All else is
as in any process: arguments, environment, directory, streams and exit code. Tests of signals,
terminals, stdin and start-up itself start the command afresh, as all do with SYNAPSE_TESTS_COLD=1.
"""

import multiprocessing
import os
import tempfile
from multiprocessing import forkserver
from pathlib import Path
from unittest import mock

from synapse.core.protocols import PROTOCOLS

MAIN = "\nfrom synapse.cli.main import main\nmain()\n"

_WARM = [
    *("synapse.cli.main", "synapse.cli.invocation"),
    *("synapse.cli.commands.exec", "synapse.cli.commands.provider"),
    *(
        "synapse.cli.commands.resume",
        "synapse.cli.commands.replay",
        "synapse.cli.commands.session",
        "synapse.transcript",
    ),
    *(
        "synapse.sandbox.backends.docker.backend",
        "synapse.network.proxy",
        "anyio._backends._asyncio",
    ),
    *("synapse.cli.commands.memory", "synapse.cli.commands.mcp", "synapse.mcp.commands", "yaml"),
    *("synapse.cli.commands.plugin", "synapse.plugins.pinning", "synapse.setup.plugin_source"),
    *(
        "synapse.runtime.capabilities.review.condition",
        "synapse.cli.commands.batch",
        "synapse.cli.batching",
    ),
    *("httpcore", "jsonschema", "tomli_w", "dotenv.parser", "wcmatch.glob"),
    *(
        "synapse.cli.commands.audit",
        "synapse.cli.commands.permissions",
        "synapse.cli.commands.sandbox",
        "typer._adapters",
    ),
    *(
        "synapse.mcp.link",
        "synapse.mcp.transport",
        "synapse.runtime.capabilities.browser.launch",
        "synapse.cli.commands.browse",
    ),
    *PROTOCOLS.values(),
    "synapse.sandbox.backends.bubblewrap",
    "warm",
]
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(_WARM)


def run(prelude, arguments, cwd, env, started):
    """The exit code, stdout and stderr. The process is added to `started`."""
    with mock.patch.dict(os.environ, PYTHONPATH=str(Path(__file__).with_name("preload"))):
        forkserver.ensure_running()
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("stdout", "stderr")]
        # The source is sent as text, so that the new process need not import the tests.
        names = {"arguments": arguments, "cwd": str(cwd), "env": env, "streams": streams}
        process = _context.Process(target=exec, args=(_START + prelude + MAIN, names))
        process.start()
        process.wait = process.join
        started.append(process)
        process.join()
        return process.exitcode, *(stream.read_bytes() for stream in streams)


_START = """
import os, sys

os.setsid()
os.chdir(cwd)
os.environ.clear()
os.environ.update(env)
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
for number, stream in enumerate(streams, start=1):
    os.dup2(os.open(stream, os.O_WRONLY | os.O_CREAT), number)
sys.argv = ["synapse", *arguments]
"""
