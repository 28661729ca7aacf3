"""The tools that an agent has, and those of them that it is offered."""

from typing import Any

from synapse.agent.jobs import Jobs
from synapse.agent.tool import Tool
from synapse.core.errors import InvalidError
from synapse.core.messages import ToolSpec
from synapse.policy.network import Url, is_allowed
from synapse.policy.rules import WRITERS
from synapse.runtime.bench import Bench
from synapse.runtime.context import AgentContext
from synapse.runtime.servers import can_call
from synapse.runtime.teaching import Teaching
from synapse.runtime.workspace import Workspace
from synapse.tools.git import RunGit
from synapse.tools.give_up import GiveUp
from synapse.tools.job import ManageJob
from synapse.tools.read import ReadFile
from synapse.tools.search import Glob, Grep
from synapse.tools.shell import RunCommand
from synapse.tools.web import SEARCH_URL, WebFetch, WebSearch
from synapse.tools.write import EditFile, WriteFile

Tools = dict[str, Tool[Any]]


def toolbox(bench: Bench, teaching: Teaching, jobs: Jobs) -> Tools:
    """Those that need nothing but a place to work."""
    workspace, files = bench.workspace, bench.files
    tools: list[Tool[Any]] = [
        RunCommand(bench.shell, workspace.outputs, jobs),
        ManageJob(jobs, bench.shell),
        ReadFile(files),
        WriteFile(files),
        EditFile(files),
        Glob(files, workspace.gits),
        Grep(files, workspace.gits),
        RunGit(
            files,
            workspace.git,
            workspace.path_scan,
            bench.workshop.tracker,
            workspace.env.variables,
        ),
        WebFetch(workspace.egress, workspace.policy),
        WebSearch(
            workspace.egress, _search_url(workspace), workspace.env.variable("TAVILY_API_KEY")
        ),
        *teaching.tools,
        GiveUp(),
    ]
    for plugin in workspace.config.extensions.plugins:
        from synapse.plugins.tools import CommandTool

        tools += [
            CommandTool(plugin, s, bench.shell, workspace.outputs) for s in plugin.manifest.tools
        ]
    return {tool.name: tool for tool in tools}


def on_request(seat: AgentContext) -> Tools:
    tools, files = list[Tool[Any]](), seat.bench.files
    if seat.has_tool("edit_notebook"):
        from synapse.tools.notebook import EditNotebook

        tools.append(EditNotebook(files))
    if seat.has_tool("generate_image") or seat.has_tool("speak"):
        from synapse.tools.media import GenerateImage, Speak

        place = (files, seat.commons.routes.for_media(), seat.bench.workspace.env)
        tools += [GenerateImage(*place), Speak(*place)]
    return {tool.name: tool for tool in tools}


def offered(tools: Tools, seat: AgentContext, teaching: Teaching) -> tuple[ToolSpec, ...]:
    """Only those that can work, since every schema is paid for on every request.

    A tool that is not offered is still known, so that a call to it is refused for its reason.
    """
    workspace, authority = seat.bench.workspace, seat.authority
    hosts, search = workspace.config.hosts, _search_url(workspace)
    has_key = bool(workspace.env.variable("TAVILY_API_KEY"))
    can_search = has_key and is_allowed(hosts, search.host, search.port)
    commands = [name for name in tools if name == RunCommand.name or name.startswith("plugin__")]
    can_work = {
        **{name: seat.bench.has_shell and authority.could_allow(name) for name in commands},
        **{tool.name: can_call(tool, workspace.policy, authority) for tool in seat.commons.foreign},
        **teaching.can_work,
        **dict.fromkeys((*WRITERS, "generate_image", "speak"), not workspace.config.read_only),
        WebFetch.name: bool(hosts) and authority.could_allow(WebFetch.name),
        WebSearch.name: can_search and authority.could_allow(WebSearch.name),
    }
    names = [
        name for name in tools if can_work.get(name, True) and not workspace.policy.forbids(name)
    ]
    has_jobs = RunCommand.name in names or "delegate" in names
    return tuple(tools[name].spec() for name in names if has_jobs or name != ManageJob.name)


def _search_url(workspace: Workspace) -> Url:
    try:
        return Url.parse(workspace.env.variable("SYNAPSE_SEARCH_URL") or SEARCH_URL)
    except ValueError:
        raise InvalidError(
            "config", "$SYNAPSE_SEARCH_URL is not an http:// or https:// URL."
        ) from None
