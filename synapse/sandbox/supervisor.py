"""Starts commands for Synapse, and ends them. In a sandbox, this is process 1.

It runs as a script under `python -I -S`, so it imports nothing of Synapse's.

    supervisor.py BASH "ADDRESS,PORT ..." [UID GID]

Standard input is a socket. The supervisor sends a byte on it and then, if there are ports, a
listening socket for each: the host answers the connections to those.

Each command arrives as one byte with two descriptors: a channel and a pipe for the output. The
channel carries the command's text, ended by NUL, and carries its exit code back. A channel that
hangs up kills its command. A third descriptor becomes its standard input and output, and the pipe
then takes only its errors. A byte with no descriptor pauses the sandbox until the next command.
When standard input closes, because Synapse ended or was killed, so does all that started here.
"""

import os
import select
import signal
import socket
import sys
from contextlib import suppress

_PR_SET_CHILD_SUBREAPER = 36
_CANNOT_START = 126


def main(bash: str, doors: str, *owner: str) -> None:
    if owner:  # Becoming another user also drops the two capabilities that allow it.
        os.setgroups([])
        os.setgid(int(owner[1]))
        os.setuid(int(owner[0]))
    if os.getpid() != 1 and sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # Orphans become ours.
    # Process 1 receives only the signals that it handles, so `pkill python` cannot end it.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    running: dict[int, int] = {}
    try:
        serve(greet(socket.socket(fileno=0), doors.split()), bash, running)
    finally:
        for pid in running:
            kill_session(pid)
        while children := [pid for pid, parent, _ in processes() if parent == os.getpid()]:
            for pid in children:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)


def greet(control: socket.socket, doors: list[str]) -> socket.socket:
    listeners = []
    for address, port in (door.split(",") for door in doors):
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        listeners.append(socket.create_server((address, int(port)), family=family))
    control.send(b"+")
    if listeners:
        socket.send_fds(control, [b"+"], [listener.fileno() for listener in listeners])
    return control


def serve(control: socket.socket, bash: str, running: dict[int, int]) -> None:
    """Answer requests until `control` closes. `running` maps each command's pid to its channel."""
    child_ended, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    killed: set[int] = set()
    cwd = os.getcwd()
    while True:
        channels = [channel for pid, channel in running.items() if pid not in killed]
        ready = select.select([0, child_ended, *channels], [], [])[0]
        for pid in [pid for pid, channel in running.items() if channel in ready]:
            kill_session(pid)
            killed.add(pid)
        if child_ended in ready:
            os.read(child_ended, 4096)
            reap(running)
            killed &= set(running)
        if 0 in ready:
            request, descriptors, *_ = socket.recv_fds(control, 1, 3)
            if not request:
                return
            signal_all(signal.SIGCONT if descriptors else signal.SIGSTOP)
            if descriptors:
                with suppress(OSError):  # The last command may have made the folder anew.
                    os.chdir(cwd)
                start(bash, running, *descriptors)
            else:
                control.send(b"+")


def start(bash: str, running: dict[int, int], channel: int, output: int, *line: int) -> None:
    for descriptor in (channel, output, *line):
        os.set_inheritable(descriptor, False)
    try:
        command = b""
        while not command.endswith(b"\0"):
            if not (chunk := os.read(channel, 65536)):
                raise ConnectionAbortedError
            command += chunk
        running[launch(bash, command[:-1], output, *line)] = channel
    except OSError as error:
        complain(output, error)
        report(channel, _CANNOT_START)
    for descriptor in (output, *line):
        os.close(descriptor)


def launch(bash: str, command: bytes, output: int, line: int | None = None) -> int:
    """Not `os.posix_spawn`, which cannot start a session in conda's Pythons."""
    started, until_exec = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            os.setsid()
            os.dup2(line or os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(line or output, 1)
            os.dup2(output, 2)
            # Python ignores these; `yes | head` must not.
            for number in (signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(number, signal.SIG_DFL)
            os.execv(bash, [b"bash", b"--norc", b"-c", b"--", command])  # On a socket it reads one.
        except OSError as error:
            complain(output, error)
        finally:
            os._exit(_CANNOT_START)
    os.close(until_exec)
    os.read(started, 1)  # Until then it has no session to be killed by.
    os.close(started)
    return pid


def complain(output: int, error: OSError) -> None:
    with suppress(OSError):
        os.write(output, f"The command could not be started: {error}\n".encode())


def reap(running: dict[int, int]) -> None:
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] in running:
                code = os.waitstatus_to_exitcode(ended[1])
                report(running.pop(ended[0]), code if code >= 0 else 128 - code)


def report(channel: int, exit_code: int) -> None:
    with suppress(OSError):
        os.write(channel, bytes([exit_code]))
    os.close(channel)


def signal_all(number: int) -> None:
    if os.getpid() == 1:  # Only in a sandbox of our own does "all" mean what we started.
        with suppress(OSError):
            os.kill(-1, number)


def kill_session(leader: int) -> None:
    """Kill a command's process group, and those that it split off, as `timeout` does."""
    with suppress(OSError):
        os.killpg(leader, signal.SIGKILL)
    for pid, _, session in processes():
        if session == leader:
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)


def processes() -> list[tuple[int, int, int]]:
    """The id, parent and session of every process, on systems with /proc."""
    found = []
    for name in filter(str.isdigit, os.listdir("/proc") if os.path.isdir("/proc") else []):
        with suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
            found.append((int(name), int(fields[1]), int(fields[3])))
    return found


if __name__ == "__main__":
    main(*sys.argv[1:])
