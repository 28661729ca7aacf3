import importlib
import pkgutil

import synapse
from synapse.agent.tool import Tool
from synapse.core.protocols import PROTOCOLS
from synapse.policy import rules
from synapse.providers import wire
from synapse.runtime import agents

FEATURES = tuple(f"synapse.{name}." for name in ("tools", "runtime", "browser", "delegation"))


def subclasses(base):
    return {found for child in base.__subclasses__() for found in (child, *subclasses(child))}


def test_a_rule_can_name_every_tool():
    for module in pkgutil.walk_packages(synapse.__path__, "synapse."):
        if module.name.startswith(FEATURES):
            importlib.import_module(module.name)
    ours = [tool for tool in subclasses(Tool) if tool.__module__.startswith("synapse.")]
    assert {tool.name for tool in ours if hasattr(tool, "name")} == set(rules.TOOLS)


def test_no_kind_of_agent_lacks_a_guard_or_the_limits():
    needed = {"snapshot", "gates", "tool_hooks", "file_claims", "limits"}
    for capabilities in (agents.MAIN, agents.SUBAGENT, agents.BROWSER):
        assert needed <= {factory.__name__ for factory in capabilities}


def test_every_protocol_in_the_table_is_a_whole_codec():
    for protocol in PROTOCOLS:
        members = dir(wire.codec_for(protocol))
        assert {"HEADERS", "path", "models_path", "body", "Decoder"} <= set(members)
