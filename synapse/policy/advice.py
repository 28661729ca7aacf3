"""What the model is told to do instead of a call that was denied.

A denial's reason gives the cause, for people and the audit log. Its advice is only for the model.
Only a final denial, which leaves no other way to the same end, mentions `give_up`.
"""

from pathlib import Path

from synapse.core.frozen import Frozen


class Advice(Frozen):
    """What to do instead of a denied call."""

    text: str
    heading: str = "Refused"
    """`Refused` marks a boundary or a rule. Any other heading leaves the model a way forward."""

    def after(self, reason: str) -> str:
        """Return all that the model is told of a call that was denied for `reason`."""
        return f"{self.heading}: {reason.removesuffix('.')}. {self.text}"


def _final(text: str) -> Advice:
    return Advice(f"{text} If the task cannot be done that way, call give_up.")


DENIED_BY_RULE = _final("Go on without it, and do not try it by another command or tool.")
NOBODY_TO_ASK = _final("Keep to reading, and to what the rules allow without approval.")
USER_SAID_NO = _final("Do not repeat it. Go on without it, and say so in your answer.")
REJECTED_GATE = _final("Leave the work behind that gate undone.")
READ_ONLY_RUN = _final("Describe the change in your answer instead.")
READ_ONLY_PATH = _final("Leave it as it is, and make your change in other files.")
SECRET_FILE = _final("Leave it closed. Take names from the code or an example file instead.")
HOST_NOT_ALLOWED = _final("Only the user can allow a host. Use the allowed ones, or local files.")
NEEDS_ALLOW_RULE = _final("Only the user can add that rule. Go on with your other tools.")
CHANGED_SERVER = _final("Only the user can trust it again. Go on with your other tools.")

OUTSIDE_READ = Advice("Use the files in the workspace: glob lists them.")
GIT_FOLDER = Advice("Use the git tool, or git commands, instead of opening its files.")
IGNORED_IN_STRICT_RUN = Advice("Change the project's own files instead.")
HARMFUL_COMMAND = Advice("Name only the files of the workspace that the task is about.")
NO_COMMITS = Advice("Leave any changes uncommitted, and suggest a message in your answer.")
COMMIT_IN_SHELL = Advice("Finish or commit with git in the shell instead.", "Not run")
NO_MEMORY = Advice("Put the fact in your answer instead.")
PROJECT_MEMORY = Advice("Save it with the scope `project`, or put it in your answer.")
HOOK_SAID_NO = Advice("Change the call as the hook asks, or go on without it.")
WITHOUT_WORKDIR = Advice("Leave out `workdir`, and name the folder in the arguments if you can.")

READ_WITH_SHELL = Advice("The shell can read it: use cat, sed -n, grep or ls there.", "Not run")
READ_AGAIN = Advice("Read it, and then write it again.", "Not run")
FILE_IN_USE = Advice("Work on other files, and come back when that agent has ended.", "Not run")


def outside_write(path: Path, *, has_scratch: bool) -> Advice:
    """Return the advice on a write outside the workspace, which names where writes can go."""
    text = f"Write it in the workspace, by a relative path such as `{path.name or 'notes.txt'}`."
    if has_scratch:
        text += " A scratch file can go in /tmp."
    return Advice(text)


def closed_gate(name: str) -> Advice:
    """Return the advice on a call that waits for a gate."""
    return Advice(
        f"Call gate with the name {name} first, and then repeat this call. "
        "If that gate is not yours, report that this step waits for it."
    )
