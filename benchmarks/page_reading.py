"""Reading a page with 1,000 controls, in Chromium."""

import asyncio
import os
import shutil
import statistics
import time
from contextlib import AsyncExitStack
from pathlib import Path

from playwright.async_api import Frame

from synapse.browser import chromium
from synapse.browser.view import PageReader
from synapse.core.redaction import Redactor
from synapse.sandbox.backends.host import HostBackend
from synapse.sandbox.shell import Shell
from synapse.store.outputs import Outputs

ROUNDS = 31
ROW = """<tr><td>Order {0}</td><td><a href="#{0}">Open</a></td><td><input aria-label="Note {0}">
        </td>
<td><select aria-label="State {0}"><option>New<option>Sent</select></td><td>
        <button>Delete</button>"""


async def timed(work) -> tuple[float, object]:
    start = time.perf_counter()
    result = await work
    return 1000 * (time.perf_counter() - start), result


async def readings(folder: Path):
    trips, evaluate = [], Frame.evaluate
    Frame.evaluate = lambda *given: trips.append(1) or evaluate(*given)
    backend = HostBackend(Path(shutil.which("bash")), folder, {"PATH": os.environ["PATH"]})
    async with AsyncExitStack() as stack:
        shell = Shell(backend, Outputs(folder, Redactor()))
        stack.push_async_callback(shell.close)
        browser = await chromium.launch(
            shell, chromium.PROGRAMS, str(folder), stack, own_sandbox=False
        )
        page = await browser.new_page()
        for rows in (250, 2500):
            table = "".join(map(ROW.format, range(rows)))
            await page.set_content(
                f"<table>{table}</table><iframe srcdoc='<button>In</button>'></iframe>"
            )
            trips.clear()
            rounds = [
                (await timed(PageReader().read(page)), await timed(page.evaluate("1")))
                for _ in range(ROUNDS)
            ]
            read, empty = (statistics.median(each[n][0] for each in rounds) for n in (0, 1))
            yield (
                f"{4 * rows:,}",
                f"{read:.0f} ms, {read / empty:.0f}x an empty round trip",
                f"{len(trips) / ROUNDS:g} for {len(page.frames)} frames",
                f"{len(str(rounds[0][0][1]).encode()):,}",
            )


def measure(folder: Path):
    async def rows():
        return [each async for each in readings(folder)]

    yield "Controls", "Time", "Round trips", "Bytes for the model"
    yield from asyncio.run(rows())
