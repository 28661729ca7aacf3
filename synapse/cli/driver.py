"""Connects a run to this process: its signals, its terminal and its stdout."""

import asyncio
import signal

from synapse.cli import output, signals, startup, step_summary
from synapse.cli.approval import terminal_approver
from synapse.cli.isolation import isolate_imports
from synapse.cli.progress import PlainProgress
from synapse.cli.report import Report
from synapse.config.process_env import ProcessEnv
from synapse.core.errors import Interrupted, SynapseError
from synapse.core.events import Event
from synapse.core.messages import Json
from synapse.core.result import RunResult
from synapse.runtime.options import ReadTask, RunOptions
from synapse.runtime.replay import ReplayModels
from synapse.runtime.run import Run
from synapse.session.sessions import Session


def drive(
    env: ProcessEnv,
    options: RunOptions,
    session: Session,
    read_task: ReadTask,
    report: Report,
    *,
    verbosity: int = 0,
    replay: ReplayModels | None = None,
) -> RunResult:
    """Carry out a run and print its result. `verbosity` is -1, 0 or 1."""
    summary = step_summary.opened(env)
    progress = _progress(env, verbosity)
    result, error = carry_out(env, options, session, read_task, progress, report, replay)
    result = report.finish(result)
    step_summary.add(summary, result.status, step_summary.of_a_run(result))
    if result.exit_code != 128 + signal.SIGPIPE:
        progress.finish(result)
        if result.error:
            label = "paused" if result.pending else "error"
            output.complain(result.error.message, result.error.hint, error, label)
    return result


def carry_out(
    env: ProcessEnv,
    options: RunOptions,
    session: Session,
    read_task: ReadTask,
    progress: PlainProgress,
    report: Report | None = None,
    replay: ReplayModels | None = None,
) -> tuple[RunResult, SynapseError | None]:
    isolate_imports(env, options.add_dirs)

    def listen(event: Event) -> None:
        progress.show(event)
        if report and not report.event(event):
            run.interrupt(signal.SIGPIPE)

    async def execute() -> RunResult:
        loop = asyncio.get_running_loop()
        signals.handle(lambda number: loop.call_soon_threadsafe(run.interrupt, number))
        try:
            return await run.execute(read_task)
        finally:
            signals.hold()

    run = Run(env, options, session, listen, terminal_approver(env), replay)
    startup.freeze_imported_objects()
    startup.resume_garbage_collection()
    try:
        # Not asyncio.run, which would wait for a thread that is reading some huge file.
        return asyncio.new_event_loop().run_until_complete(execute()), run.error
    finally:
        progress.pause()


def drive_command(env: ProcessEnv, options: RunOptions, command: str, *, stream: bool) -> Json:
    """Carry out `sandbox run`. With `stream`, the output goes to stdout as it comes."""
    from synapse.runtime.standalone import run_command

    isolate_imports(env, options.add_dirs)
    loop, signalled = asyncio.new_event_loop(), list[int]()

    def stop(number: int) -> None:
        if not signalled:
            signalled.append(number)
            loop.call_soon_threadsafe(task.cancel)

    def echo(data: bytes) -> None:
        if not output.write(output.STDOUT, data):
            stop(signal.SIGPIPE)

    task = loop.create_task(
        run_command(env, options, command, PlainProgress(0).show, echo if stream else None)
    )
    signals.handle(stop)
    try:
        return loop.run_until_complete(task)
    except asyncio.CancelledError:
        raise (
            BrokenPipeError if signal.SIGPIPE in signalled else Interrupted(signalled[0])
        ) from None


def _progress(env: ProcessEnv, verbosity: int) -> PlainProgress:
    if verbosity < 0 or not output.is_watched(env):
        return PlainProgress(verbosity)
    from synapse.cli.live import LiveProgress

    return LiveProgress(verbosity)
