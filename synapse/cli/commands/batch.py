"""`synapse batch`: runs a file of tasks."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from synapse.cli.common import single_command_app
from synapse.cli.run_flags import with_flags_for_many_runs

if TYPE_CHECKING:
    from synapse.cli.invocation import Invocation

app, command = single_command_app(
    "Run a file of tasks, each in a private copy. Exit 0 only if all completed.",
    epilog="--max-cost is for the whole batch. The other limits are for each task.",
)


@command
@with_flags_for_many_runs("a batch", allow=("--file", "--json", "--jsonl"))
def batch(
    file: Annotated[
        Path, Argument(metavar="FILE|-", help="One JSON object a line, with id and prompt.")
    ],
    jobs: Annotated[int, Option(metavar="N", min=1, max=1000, help="Tasks at a time.")] = 4,
    shard: Annotated[
        str, Option(metavar="I/N", help="Run only this part of the tasks. I counts from 1.")
    ] = "1/1",
    out: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Append the results here, and skip the tasks it lists as completed.",
        ),
    ] = None,
    repos: Annotated[
        list[str] | None,
        Option("--allow-repo", metavar="GLOB", help="URLs that tasks may clone. Repeatable."),
    ] = None,
    *,
    invocation: "Invocation",
) -> int:
    """Run the batch, and return the exit code of its most severe result."""
    from synapse.cli.batching import run_batch

    return run_batch(invocation, file, jobs, shard, out, repos or [])
