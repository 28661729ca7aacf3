import json
import shutil
import sys
from pathlib import Path

import pytest


class Plain:
    """Copies of `plain_server.py`, which lie outside the workspace unless they are moved."""

    def __init__(self, synapse, folder):
        folder.mkdir()
        self.synapse = synapse
        self.script = Path(shutil.copy(Path(__file__).with_name("plain_server.py"), folder))
        self._state = folder / "state.json"
        self._starts = folder / "starts.log"

    def add(self, *flags, name="p", arguments=()):
        env = ["--env", f"STATE={self._state}", "--env", f"STARTS={self._starts}"]
        self.synapse.ok("mcp", "add", name, *env, *flags, sys.executable, self.script, *arguments)

    def trust(self, *flags, name="p", arguments=()):
        self.add(*flags, name=name, arguments=arguments)
        pinned = json.loads(self.synapse.ok("mcp", "trust", name, "--json").stdout)
        self._starts.unlink()
        return pinned

    def become(self, **state):
        self._state.write_text(json.dumps(state))

    @property
    def starts(self):
        return self._starts.read_text().count("\n") if self._starts.exists() else 0


@pytest.fixture
def plain(synapse, tmp_path):
    return Plain(synapse, tmp_path / "the server")
