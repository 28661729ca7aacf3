"""Reading a page with 1,000 controls, in Chromium. Run it with the venv's Python."""

import asyncio
import os
import shutil
import statistics
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

from playwright.async_api import Frame

from synapse.browser import chromium
from synapse.browser.view import Reader
from synapse.core.redaction import Redactor
from synapse.sandbox.host import Unconfined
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


async def main(folder: Path) -> None:
    trips, evaluate = [], Frame.evaluate
    Frame.evaluate = lambda *given: trips.append(1) or evaluate(*given)
    backend = Unconfined(Path(shutil.which("bash")), folder, {"PATH": os.environ["PATH"]})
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
                (await timed(Reader().read(page)), await timed(page.evaluate("1")))
                for _ in range(ROUNDS)
            ]
            read, empty = (statistics.median(each[n][0] for each in rounds) for n in (0, 1))
            sys.stdout.write(
                f"{4 * rows:,} controls: {read:.0f} ms, {read / empty:.0f}x an empty round trip; "
                f"{len(trips) / ROUNDS:g} round trips for {len(page.frames)} frames; "
                f"{len(str(rounds[0][0][1]).encode()):,} bytes for the model\n"
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        asyncio.run(main(Path(name)))
