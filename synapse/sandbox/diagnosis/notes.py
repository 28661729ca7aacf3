"""What the model is told of a clue.

A note follows from the clue and the `SandboxView` alone. It is the same whatever the host has,
or a model could print a made-up error to ask whether a file or a variable exists there.
"""

from pathlib import Path

from synapse.policy import network
from synapse.sandbox.diagnosis.clues import Clue
from synapse.sandbox.diagnosis.credentials import is_credential_path
from synapse.sandbox.diagnosis.table import load_table
from synapse.sandbox.diagnosis.view import SandboxView
from synapse.sandbox.toolchains import SYSTEM_FOLDERS
from synapse.workspace.files import is_within

_LOOPBACK = (
    "The sandbox has its own localhost, with only the servers that were started in it. "
    "Start the one that you need; only the user can let in one of the job's, with --allow-host"
)


def note_on(clue: Clue, view: SandboxView) -> str | None:
    """Return what the sandbox has to do with a clue, or None if it has nothing to do with it."""
    match clue.kind:
        case "missing_path":
            return _missing_path(view.path_of(clue), view)
        case "read_only_path":
            return _read_only_path(view.path_of(clue), view)
        case "missing_program" if view.uses_image:
            return (
                f"Commands run in a Docker image, which has no {clue.subject}. Use another "
                "program; only the user can choose the image, with SYNAPSE_SANDBOX_IMAGE."
            )
        case "masked_file":
            name = view.name_of(view.path_of(clue))
            return (
                f"{name} may hold secrets, so here it reads as a comment. Work without it; "
                "only the user can open it, with --allow 'read_file(PATH)'."
            )
        case "variable" if clue.subject not in view.variables:
            return (
                f"The sandbox gets only some of the job's variables, and has no {clue.subject}. "
                f"If the job has it, only the user can pass it in, with --env {clue.subject}."
            )
    return _network_note(clue, view)


def _missing_path(path: Path, view: SandboxView) -> str | None:
    if view.shows(path) or view.is_in_workspace(path):
        return None
    if view.is_in_image(path):
        return (
            f"Commands run in a Docker image, which has no {path}. Work without it; "
            "only the user can choose the image, with SYNAPSE_SANDBOX_IMAGE."
        )
    common = [Path(name) for name in load_table().folders["common"]]
    if not is_within(path, (view.home, *common)):
        return None
    note = f"The sandbox shows nothing of the host at {path}. Work without it"
    if is_credential_path(path):
        return f"{note}."
    return f"{note}; only the user can add a folder, under [sandbox] folders in their config."


def _read_only_path(path: Path, view: SandboxView) -> str | None:
    if is_within(path, (*view.caches, *SYSTEM_FOLDERS)):
        return f"{path} is read-only in the sandbox. Write to the workspace or /tmp instead."
    if not view.is_in_workspace(path):
        return (
            f"{path} is read-only in the sandbox. Write to the workspace or /tmp instead; only "
            "the user can add a folder, under [sandbox] folders in their config."
        )
    if not view.boundary.writable:
        return "The workspace is read-only in this run. Write to /tmp instead."
    if view.is_locked(path):
        return f"{view.name_of(path)} is protected, and so read-only. Leave it as it is."
    return None


def _network_note(clue: Clue, view: SandboxView) -> str | None:
    reach = "reaches only the allowed hosts" if view.hosts else "has no network"
    advice = "Work with what is installed; only the user can allow a host, with --allow-host"
    if clue.kind == "refused_connection":
        return f"{_LOOPBACK} localhost:PORT."
    if clue.kind == "no_route":
        return f"The sandbox {reach}. {advice}."
    if clue.kind != "connection" or not (rule := view.missing_rule(clue)):
        return None
    host = view.host_of(clue)
    if network.is_local(host):
        return f"{_LOOPBACK} {rule}."
    port = clue.port or network.WEB_PORTS[0]
    if network.is_allowed(view.hosts, host, port):
        return (
            f"Only a wildcard allows {host}, so a program must use $HTTPS_PROXY to reach it. "
            f"The user can open it to any program, with --allow-host {rule}."
        )
    return f"The sandbox {reach}, so {rule} is out of reach. {advice} {rule}."
