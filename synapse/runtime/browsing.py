"""Gives an agent a browser: where it runs, and how its requests come to the network's gate."""

import asyncio
import os
import socket
from contextlib import AsyncExitStack, suppress

from playwright.async_api import Browser, BrowserContext, Error, ProxySettings

from synapse.browser import chromium
from synapse.browser.act import BrowserAct
from synapse.browser.request import BrowseRequest
from synapse.browser.tab import Tab
from synapse.config.process_env import ProcessEnv
from synapse.core.errors import SynapseError
from synapse.core.events import Emit, ToolDenied
from synapse.network.proxy import PROXY_PORT, Proxy
from synapse.policy import network
from synapse.runtime.bench import Bench
from synapse.runtime.workspace import Workspace
from synapse.sandbox import environment
from synapse.sandbox.backends.host import Unconfined
from synapse.sandbox.shell import Shell
from synapse.store.audit import Recorder
from synapse.store.files import make_private_folder
from synapse.workspace.location import find_program

_MAX_REFUSALS = 20
_NO_WEBRTC = "delete window.RTCPeerConnection; delete window.webkitRTCPeerConnection"
"""A Chrome that we did not start sends its UDP past any proxy."""


async def open_browser(
    bench: Bench, request: BrowseRequest, audit: Recorder, emit: Emit, stack: AsyncExitStack
) -> tuple[BrowserAct, str]:
    """Its tool, and the first page. Everything ends with the stack."""
    workspace, refused, told = bench.workspace, dict[str, None](), set[str]()
    is_inside = workspace.config.is_confined and not request.cdp_url
    proxy = None if is_inside else Proxy(workspace.egress, via="browser")

    def on_request(address: str) -> None:
        """The proxy and the sandbox enforce. This only tells, also where there is no proxy."""
        with suppress(ValueError):
            url = network.Url.parse(address)
            is_own = is_inside and network.is_local(url.host)
            if not (is_own or network.is_allowed(workspace.config.hosts, url.host, url.port)):
                refused[network.refusal(url.host, url.port)] = None

    async def refusals() -> list[str]:
        refused.update(dict.fromkeys(proxy.take_refusals() if proxy else await bench.shell.sweep()))
        told.update(new := [reason for reason in refused if reason not in told][:_MAX_REFUSALS])
        return new

    audit("browser.opened", sync=True, url=request.url, where="sandbox" if is_inside else "host")
    if proxy:
        route: ProxySettings | None = {"server": _listening(proxy, stack), "bypass": "<-loopback>"}
    else:
        inner = f"http://127.0.0.1:{PROXY_PORT}"
        route = (
            {"server": inner, "bypass": "localhost,127.0.0.1,[::1]"}
            if workspace.config.hosts
            else None
        )
    browser = await _browser(bench, request, stack)
    tab = Tab(await _context(browser, workspace, route, stack), on_request)
    tool = BrowserAct(tab, request, refusals, workspace.config.roots, workspace.outputs.redact)
    try:
        await tab.open(request.url)
    except SynapseError as error:
        error.message = " ".join([f"{error.message}.", *(f"{each}." for each in await refusals())])
        raise
    first = await tool.show({"action": "open"})
    for reason in first.refusals:
        emit(ToolDenied("", tool.name, reason))
    return tool, first.text


async def _browser(bench: Bench, request: BrowseRequest, stack: AsyncExitStack) -> Browser:
    workspace = bench.workspace
    if request.cdp_url:
        return await chromium.connect(request.cdp_url, stack)
    if workspace.config.is_confined:
        if not bench.has_shell:
            raise SynapseError("browser", "The browser needs a sandbox, and this run has none.")
        await bench.shell.resume()
        return await chromium.launch(
            bench.shell, _names(workspace.env), "/tmp", stack, own_sandbox=False
        )
    env, roots = workspace.env, workspace.config.roots
    bash, *found = (find_program(name, env, roots) for name in ("bash", *_names(env)))
    if not (bash and (programs := [str(path) for path in found if path])):
        given = env.variable("SYNAPSE_BROWSER")
        raise chromium.no_browser(f"at {given}, outside the workspace" if given else "on PATH")
    make_private_folder(scratch := workspace.folder / "private")
    shell = Shell(Unconfined(bash, scratch, {"PATH": environment.PATH}), workspace.outputs)
    stack.push_async_callback(shell.close)
    # Chromium refuses to start its own sandbox as root.
    return await chromium.launch(
        shell, programs, str(scratch), stack, own_sandbox=os.geteuid() != 0
    )


def _names(env: ProcessEnv) -> tuple[str, ...]:
    return (given,) if (given := env.variable("SYNAPSE_BROWSER")) else chromium.PROGRAMS


async def _context(
    browser: Browser, workspace: Workspace, route: ProxySettings | None, stack: AsyncExitStack
) -> BrowserContext:
    """Only a context of our own can have its own proxy. It gets the allowed hosts' cookies."""
    try:
        context = await browser.new_context(
            proxy=route, accept_downloads=False, service_workers="block"
        )
        stack.push_async_callback(chromium.closing, context.close)
        await context.add_init_script(_NO_WEBRTC)
        cookies = [
            cookie
            for cookie in await browser.contexts[0].cookies()
            if any(_is_for(cookie.get("domain", ""), rule) for rule in workspace.config.hosts)
        ]
        await context.add_cookies(cookies)  # type: ignore[arg-type]
    except Error as error:
        raise SynapseError("browser", f"Cannot open a tab: {chromium.cause(error)}") from None
    return context


def _is_for(domain: str, rule: network.HostRule) -> bool:
    return rule.host == domain or (domain.startswith(".") and f".{rule.host}".endswith(domain))


def _listening(proxy: Proxy, stack: AsyncExitStack) -> str:
    """A browser on the host cannot be handed a socket. This port leads only to allowed hosts."""
    listener = socket.create_server(("127.0.0.1", 0))
    stack.push_async_callback(proxy.aclose)
    stack.callback(asyncio.create_task(proxy.accept(listener, proxy.forwards[0])).cancel)
    return f"http://127.0.0.1:{listener.getsockname()[1]}"
