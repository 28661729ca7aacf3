import asyncio

from harness import alive, marker
from synapse.workspace.processes import kill, spawn


def test_kill_ends_a_child_that_holds_the_output_open():
    duration = marker()

    async def start_and_kill():
        script = f"sleep {duration} & echo started; wait"
        process = await spawn("sh", "-c", script, stdout=asyncio.subprocess.PIPE)
        await process.stdout.readline()
        kill(process)
        await process.communicate()

    asyncio.run(asyncio.wait_for(start_and_kill(), 60))
    assert not alive(duration)
