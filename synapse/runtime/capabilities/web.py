"""The tools `web_fetch` and `web_search`."""

from synapse.config.process_env import ProcessEnv
from synapse.core.errors import InvalidError
from synapse.policy.network import Url, is_allowed
from synapse.runtime.capability import Capability
from synapse.runtime.context import AgentContext
from synapse.tools.web import SEARCH_URL, WebFetch, WebSearch


def web(agent: AgentContext) -> Capability:
    """Let the model fetch pages from the allowed hosts and, given a key, search the web."""
    egress = agent.workspace.egress
    hosts = agent.config.hosts
    search_url = _search_url(agent.env)
    search_key = agent.env.variable("TAVILY_API_KEY")
    can_search = search_key and is_allowed(hosts, search_url.host, search_url.port)
    unavailable = []
    if not (hosts and agent.authority.could_allow(WebFetch.name)):
        unavailable.append(WebFetch.name)
    if not (can_search and agent.authority.could_allow(WebSearch.name)):
        unavailable.append(WebSearch.name)
    return Capability(
        tools=[WebFetch(egress, agent.policy), WebSearch(egress, search_url, search_key)],
        unavailable=unavailable,
    )


def _search_url(env: ProcessEnv) -> Url:
    try:
        return Url.parse(env.variable("SYNAPSE_SEARCH_URL") or SEARCH_URL)
    except ValueError:
        message = "$SYNAPSE_SEARCH_URL is not an http:// or https:// URL."
        raise InvalidError("config", message) from None
