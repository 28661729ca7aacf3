import asyncio
from types import SimpleNamespace

import pytest

from synapse.core.errors import Blocked
from synapse.sandbox import selection


async def limited(*_):
    raise selection.LastResort(lambda: asyncio.sleep(0, "limited"))


async def working(*_):
    return "working"


async def broken(*_):
    raise Blocked("no_sandbox", "No engine.")


@pytest.mark.parametrize(
    ("docker", "chosen"), [(working, ("docker", "working")), (broken, ("bubblewrap", "limited"))]
)
def test_a_limited_bubblewrap_is_used_only_without_docker(monkeypatch, docker, chosen):
    def load(module):
        return SimpleNamespace(open_sandbox=docker if "docker" in module else limited)

    monkeypatch.setattr(selection, "import_module", load)
    monkeypatch.setattr(selection.sys, "platform", "linux")
    assert asyncio.run(selection.select_sandbox("auto", None, None, None, None)) == chosen
