"""The tools `web_fetch` and `web_search`."""

from synapse.config.process_env import ProcessEnv
from synapse.core.errors import InvalidError
from synapse.policy.network import Url, is_allowed
from synapse.runtime.capability import Capability
from synapse.runtime.context import AgentContext
from synapse.tools.web import SEARCH_URL, WebFetch, WebSearch


def web(context: AgentContext) -> Capability:
    """Let the model fetch pages from the allowed hosts and, given a key, search the web."""
    egress = context.workspace.egress
    hosts = context.config.hosts
    search_url = _search_url(context.env)
    search_key = context.env.variable("TAVILY_API_KEY")
    can_search = search_key and is_allowed(hosts, search_url.host, search_url.port)
    hidden_tools = []
    if not hosts:
        hidden_tools.append(WebFetch.name)
    if not can_search:
        hidden_tools.append(WebSearch.name)
    return Capability(
        tools=[WebFetch(egress, context.policy), WebSearch(egress, search_url, search_key)],
        hidden_tools=hidden_tools,
    )


def _search_url(env: ProcessEnv) -> Url:
    try:
        return Url.parse(env.variable("SYNAPSE_SEARCH_URL") or SEARCH_URL)
    except ValueError:
        message = "$SYNAPSE_SEARCH_URL is not an http:// or https:// URL."
        raise InvalidError("config", message) from None
