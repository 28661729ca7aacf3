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
    site, desk = bench.site, bench.desk
    tools: list[Tool[Any]] = [
        RunCommand(bench.shell, site.outputs, jobs),
        ManageJob(jobs, bench.shell),
        ReadFile(desk),
        WriteFile(desk),
        EditFile(desk),
        Glob(desk, site.gits),
        Grep(desk, site.gits),
        RunGit(desk, site.git, site.survey, bench.workshop.tracker, site.host.env),
        WebFetch(site.gate, site.policy),
        WebSearch(site.gate, _search_url(site), site.host.variable("TAVILY_API_KEY")),
        *teaching.tools,
        GiveUp(),
    ]
    for plugin in site.terms.extensions.plugins:
        from synapse.plugins.tools import CommandTool

        tools += [CommandTool(plugin, s, bench.shell, site.outputs) for s in plugin.manifest.tools]
    return {tool.name: tool for tool in tools}


def on_request(seat: AgentContext) -> Tools:
    tools, desk = list[Tool[Any]](), seat.bench.desk
    if seat.has_tool("edit_notebook"):
        from synapse.tools.notebook import EditNotebook

        tools.append(EditNotebook(desk))
    if seat.has_tool("generate_image") or seat.has_tool("speak"):
        from synapse.tools.media import GenerateImage, Speak

        place = (desk, seat.commons.routes.for_media(), seat.bench.site.host)
        tools += [GenerateImage(*place), Speak(*place)]
    return {tool.name: tool for tool in tools}


def offered(tools: Tools, seat: AgentContext, teaching: Teaching) -> tuple[ToolSpec, ...]:
    """Only those that can work, since every schema is paid for on every request.

    A tool that is not offered is still known, so that a call to it is refused for its reason.
    """
    site, authority = seat.bench.site, seat.authority
    hosts, search = site.terms.hosts, _search_url(site)
    has_key = bool(site.host.variable("TAVILY_API_KEY"))
    can_search = has_key and is_allowed(hosts, search.host, search.port)
    commands = [name for name in tools if name == RunCommand.name or name.startswith("plugin__")]
    can_work = {
        **{name: seat.bench.has_shell and authority.could_allow(name) for name in commands},
        **{tool.name: can_call(tool, site.policy, authority) for tool in seat.commons.foreign},
        **teaching.can_work,
        **dict.fromkeys((*WRITERS, "generate_image", "speak"), not site.terms.read_only),
        WebFetch.name: bool(hosts) and authority.could_allow(WebFetch.name),
        WebSearch.name: can_search and authority.could_allow(WebSearch.name),
    }
    names = [name for name in tools if can_work.get(name, True) and not site.policy.forbids(name)]
    has_jobs = RunCommand.name in names or "delegate" in names
    return tuple(tools[name].spec() for name in names if has_jobs or name != ManageJob.name)


def _search_url(site: Workspace) -> Url:
    try:
        return Url.parse(site.host.variable("SYNAPSE_SEARCH_URL") or SEARCH_URL)
    except ValueError:
        raise InvalidError(
            "config", "$SYNAPSE_SEARCH_URL is not an http:// or https:// URL."
        ) from None
