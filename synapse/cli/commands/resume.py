"""`synapse resume`."""

from dataclasses import replace
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from synapse.cli.common import only_command, refuse_together
from synapse.cli.run_flags import EXIT_CODES, with_run_flags

app, command = only_command(
    "Go on in a session. Its checks, denies and limits stay; grants must be given again.",
    epilog=EXIT_CODES,
)


def _answer(text: str | None) -> str | None:
    if text is not None and not text.strip():  # As an unset shell variable would be.
        raise BadParameter("It is empty. To give no answer, use --reject.")
    return text


@command
@with_run_flags
def resume(
    words: Annotated[
        list[str] | None,
        Argument(
            metavar="[ID|NUMBER] [PROMPT...]",
            help="The session, or its row in `session list`. With no prompt, its task goes on.",
        ),
    ] = None,
    last: Annotated[bool, Option("--last", help="This workspace's last session.")] = False,
    approve: Annotated[bool, Option("--approve", help="Let the call that waits run.")] = False,
    reject: Annotated[bool, Option("--reject", help="Refuse the call that waits.")] = False,
    answer: Annotated[
        str | None, Option(metavar="TEXT", callback=_answer, help="Answer the agent's question.")
    ] = None,
    invocation: Any = None,
) -> int:
    import os

    from synapse.core.text import decode
    from synapse.runtime.options import Verdict

    refuse_together({"--approve": approve, "--reject": reject, "--answer": answer})
    verdict = Verdict("approve") if approve else Verdict("reject") if reject else None
    verdict = Verdict("answer", decode(os.fsencode(answer))) if answer else verdict
    reference, *prompt = ["last", *(words or [])] if last or not words else words
    invocation = replace(invocation, options=replace(invocation.options, verdict=verdict))
    if not prompt and invocation.could_chat:
        from synapse.cli.chat.launch import start_chat

        return start_chat(invocation, [], reference)
    return int(invocation.run(prompt, reference, use_stdin=False))
