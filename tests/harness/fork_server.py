"""A script that imports Synapse once, and then forks a process for each client.

Its stdout is the listening socket, and it ends when its stdin closes. A client sends three
descriptors and a request (see `fork_client.py`). It gets two lines: the pid, and the exit code.
"""

import marshal
import os
import select
import signal
import socket
import sys
from contextlib import suppress

import internals


def serve(listener):
    """Fork for each client. Only a child returns, with the channel to its client."""
    child_ended, wake = socket.socketpair()
    wake.setblocking(False)
    signal.set_wakeup_fd(wake.fileno(), warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    channels = {}
    while True:
        ready = wait_for(listener, child_ended)
        if child_ended in ready:
            child_ended.recv(4096)
            report_exits(channels)
        if listener in ready:
            channel = listener.accept()[0]
            pid = os.fork()
            if pid == 0:
                break
            channels[pid] = channel
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for inherited in (listener, child_ended, wake, *channels.values()):
        inherited.close()
    return channel


def wait_for(*sockets):
    """Return the sockets that are ready, or exit if the tests have ended."""
    ready = select.select([sys.stdin, *sockets], [], [])[0]
    if sys.stdin in ready:
        os._exit(0)
    return ready


def report_exits(channels):
    for pid in list(channels):
        has_ended, status = os.waitpid(pid, os.WNOHANG)
        if has_ended:
            with suppress(OSError), channels.pop(pid) as channel:
                channel.sendall(b"%d\n" % os.waitstatus_to_exitcode(status))


def become_requested_process(channel):
    """Take on the client's streams, directory, environment and arguments. Return its source."""
    for number, descriptor in enumerate(socket.recv_fds(channel, 1, 3)[1]):
        os.dup2(descriptor, number)
        os.close(descriptor)
    with channel, channel.makefile("rb") as file:
        source, arguments, cwd, env = marshal.loads(file.read())
        os.setsid()
        channel.sendall(b"%d\n" % os.getpid())
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = ["synapse", *arguments]
    # Python's own objects remember what kind of file they were made for.
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    sys.stdout = open(1, "w", closefd=False)  # noqa: SIM115
    sys.stderr = open(2, "w", buffering=1, errors="backslashreplace", closefd=False)  # noqa: SIM115
    return source


if __name__ == "__main__":
    del sys.path[0]  # This folder.
    listener = socket.socket(fileno=os.dup(1))
    wait_for(listener)  # Tests that run no command need no warming up.
    internals.warm_up()
    exec(become_requested_process(serve(listener)), {"__name__": "__main__"})
