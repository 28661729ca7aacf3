"""`synapse resume`: continues a session."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from synapse.cli.common import refuse_together, single_command_app
from synapse.cli.run_flags import EXIT_CODES, with_run_flags

if TYPE_CHECKING:
    from synapse.cli.invocation import Invocation
    from synapse.runtime.options import ResumeResponse

app, command = single_command_app(
    "Continue a session. Its checks, denies and limits stay; grants must be given again.",
    epilog=EXIT_CODES,
)


def _refuse_empty_answer(text: str | None) -> str | None:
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
            help="The session, or its row in `session list`. With no prompt, its task continues.",
        ),
    ] = None,
    last: Annotated[bool, Option("--last", help="This workspace's last session.")] = False,
    approve: Annotated[bool, Option("--approve", help="Let the pending call run.")] = False,
    reject: Annotated[bool, Option("--reject", help="Refuse the pending call.")] = False,
    answer: Annotated[
        str | None,
        Option(metavar="TEXT", callback=_refuse_empty_answer, help="Answer the agent's question."),
    ] = None,
    *,
    invocation: "Invocation",
) -> int:
    """Continue the session, and return the exit code. With no prompt, a terminal gets a chat."""
    response = _response(approve=approve, reject=reject, answer=answer)
    invocation = replace(invocation, options=replace(invocation.options, response=response))
    if words and not last:
        reference, *prompt = words
    else:
        reference = "last"
        prompt = words or []
    if not prompt and invocation.is_interactive:
        from synapse.cli.chat.launch import start_chat

        return start_chat(invocation, [], reference)
    return invocation.run(prompt, reference, use_stdin=False)


def _response(*, approve: bool, reject: bool, answer: str | None) -> "ResumeResponse | None":
    """Return the user's response to what the session is paused at, if the flags give one."""
    import os

    from synapse.core.text import decode
    from synapse.runtime.options import ResumeResponse

    refuse_together({"--approve": approve, "--reject": reject, "--answer": answer})
    if approve:
        return ResumeResponse("approve")
    if reject:
        return ResumeResponse("reject")
    if answer:
        return ResumeResponse("answer", decode(os.fsencode(answer)))
    return None
