"""Opens a browser for an agent, with all its requests going through the egress filter."""

import asyncio
import os
import socket
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, suppress

from playwright.async_api import Browser, BrowserContext, Error, ProxySettings

from synapse.browser import chromium
from synapse.browser.act import BrowserAct
from synapse.browser.request import BrowseRequest
from synapse.browser.tab import Tab
from synapse.config.process_env import ProcessEnv
from synapse.core.errors import SynapseError
from synapse.core.events import Emit, ToolDenied
from synapse.core.frozen import Frozen
from synapse.core.messages import UserMessage
from synapse.network.proxy import PROXY_PORT, Proxy
from synapse.policy import network
from synapse.runtime.capability import Capability
from synapse.runtime.context import AgentContext
from synapse.runtime.shells import AgentShells
from synapse.runtime.workspace import Workspace
from synapse.sandbox import environment
from synapse.sandbox.backends.host import HostBackend
from synapse.sandbox.shell import Shell
from synapse.store.audit import Recorder
from synapse.store.files import make_private_folder
from synapse.workspace.location import find_program

_MAX_REFUSALS = 20
_DISABLE_WEBRTC = "delete window.RTCPeerConnection; delete window.webkitRTCPeerConnection"
"""A Chrome that Synapse did not start would send WebRTC's UDP past any proxy."""


class OpenBrowser(Frozen):
    """A browser that shows its first page."""

    tool: BrowserAct
    first_page: str

    def capability(self, context: AgentContext) -> Capability:
        """Let the model act on the page."""
        return Capability(required_tools=[self.tool])

    def with_first_page(self, task: UserMessage) -> UserMessage:
        """Return the task, followed by the first page."""
        return UserMessage(f"{task.text}\n\n{self.first_page}")


class _RefusedRequests:
    """Collects the page's requests to hosts that are not allowed, to tell the model of each once.

    This only reports. The proxy and the sandbox enforce.
    """

    def __init__(
        self,
        hosts: Sequence[network.HostRule],
        take_enforced: Callable[[], Awaitable[list[str]]],
        *,
        in_sandbox: bool,
    ) -> None:
        self._hosts = hosts
        self._take_enforced = take_enforced
        self._in_sandbox = in_sandbox
        self._is_reported: dict[str, bool] = {}

    def on_request(self, address: str) -> None:
        """Note a request, since a sandbox with no proxy refuses it without a word."""
        with suppress(ValueError):
            url = network.Url.parse(address)
            is_own_loopback = self._in_sandbox and network.is_local(url.host)
            if not (is_own_loopback or network.is_allowed(self._hosts, url.host, url.port)):
                self._is_reported.setdefault(network.refusal_message(url.host, url.port), False)

    async def take(self) -> list[str]:
        """Return the reasons that have not been reported yet."""
        for reason in await self._take_enforced():
            self._is_reported.setdefault(reason, False)
        new = [reason for reason, done in self._is_reported.items() if not done][:_MAX_REFUSALS]
        self._is_reported.update(dict.fromkeys(new, True))
        return new


async def open_browser(
    request: BrowseRequest,
    workspace: Workspace,
    shells: AgentShells,
    audit: Recorder,
    emit: Emit,
    stack: AsyncExitStack,
) -> OpenBrowser:
    """Start or connect to a browser, and load the request's URL. `stack` closes it."""
    config = workspace.config
    in_sandbox = config.sandboxes_commands and not request.cdp_url
    audit("browser.opened", sync=True, url=request.url, where="sandbox" if in_sandbox else "host")
    proxy = None if in_sandbox else Proxy(workspace.egress, via="browser")

    async def take_enforced() -> list[str]:
        if proxy:
            return proxy.take_refusals()
        return await shells.commands.collect_refusals()

    refused = _RefusedRequests(config.hosts, take_enforced, in_sandbox=in_sandbox)
    proxy_settings = _proxy_settings(proxy, config.hosts, stack)
    if request.cdp_url:
        browser = await chromium.connect(request.cdp_url, stack)
    elif in_sandbox:
        browser = await _launch_in_sandbox(workspace.env, shells, stack)
    else:
        browser = await _launch_on_host(workspace, stack)
    tab = Tab(await _new_context(browser, config.hosts, proxy_settings, stack), refused.on_request)
    tool = BrowserAct(tab, request, refused.take, config.roots, workspace.outputs.redact)
    try:
        await tab.open(request.url)
    except SynapseError as error:
        error.message = " ".join(f"{text}." for text in [error.message, *await refused.take()])
        raise
    first_page = await tool.report_step({"action": "open"})
    for reason in first_page.refusals:
        emit(ToolDenied("", tool.name, reason))
    return OpenBrowser(tool, first_page.text)


def _proxy_settings(
    host_proxy: Proxy | None, hosts: Sequence[network.HostRule], stack: AsyncExitStack
) -> ProxySettings | None:
    """Return the proxy that the browser must use: ours on the host, or the sandbox's own."""
    if host_proxy:
        # A browser on the host cannot be handed a socket. This port leads only to allowed hosts.
        listener = socket.create_server(("127.0.0.1", 0))
        stack.push_async_callback(host_proxy.aclose)
        accepting = asyncio.create_task(host_proxy.accept(listener, host_proxy.forwards[0]))
        stack.callback(accepting.cancel)
        return {"server": f"http://127.0.0.1:{listener.getsockname()[1]}", "bypass": "<-loopback>"}
    if hosts:
        return {"server": f"http://127.0.0.1:{PROXY_PORT}", "bypass": "localhost,127.0.0.1,[::1]"}
    return None


async def _launch_in_sandbox(
    env: ProcessEnv, shells: AgentShells, stack: AsyncExitStack
) -> Browser:
    if not shells.can_run_commands:
        raise SynapseError("browser", "The browser needs a sandbox, and this run has none.")
    await shells.commands.resume()
    names = _program_names(env)
    return await chromium.launch(shells.commands, names, "/tmp", stack, own_sandbox=False)


async def _launch_on_host(workspace: Workspace, stack: AsyncExitStack) -> Browser:
    env = workspace.env
    roots = workspace.config.roots
    bash = find_program("bash", env, roots)
    paths = [find_program(name, env, roots) for name in _program_names(env)]
    programs = [str(path) for path in paths if path]
    if not (bash and programs):
        chosen = env.variable("SYNAPSE_BROWSER")
        raise chromium.no_browser_error(
            f"at {chosen}, outside the workspace" if chosen else "on PATH"
        )
    scratch = workspace.run_folder / "private"
    make_private_folder(scratch)
    shell = Shell(HostBackend(bash, scratch, {"PATH": environment.PATH}), workspace.outputs)
    stack.push_async_callback(shell.close)
    own_sandbox = os.geteuid() != 0  # Chromium refuses to start its own sandbox as root.
    return await chromium.launch(shell, programs, str(scratch), stack, own_sandbox=own_sandbox)


def _program_names(env: ProcessEnv) -> tuple[str, ...]:
    if chosen := env.variable("SYNAPSE_BROWSER"):
        return (chosen,)
    return chromium.PROGRAMS


async def _new_context(
    browser: Browser,
    hosts: Sequence[network.HostRule],
    proxy: ProxySettings | None,
    stack: AsyncExitStack,
) -> BrowserContext:
    """Open a new context, since only that can have its own proxy. Copy the allowed cookies in."""
    try:
        context = await browser.new_context(
            proxy=proxy, accept_downloads=False, service_workers="block"
        )
        stack.push_async_callback(chromium.close_quietly, context.close)
        await context.add_init_script(_DISABLE_WEBRTC)
        cookies = [
            cookie
            for cookie in await browser.contexts[0].cookies()
            if any(_is_cookie_for(cookie.get("domain", ""), rule) for rule in hosts)
        ]
        await context.add_cookies(cookies)  # type: ignore[arg-type]
    except Error as error:
        raise SynapseError(
            "browser", f"Cannot open a tab: {chromium.error_reason(error)}"
        ) from None
    return context


def _is_cookie_for(domain: str, rule: network.HostRule) -> bool:
    return rule.host == domain or (domain.startswith(".") and f".{rule.host}".endswith(domain))
