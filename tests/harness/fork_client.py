"""Asks the fork server for a process. As a script, it stands in for `synapse` in a shell.

fork_client.py ADDRESS [ARGUMENT...]
"""

import marshal
import os
import socket
import sys

MAIN = "\nfrom synapse.cli.main import main\nmain()\n"


def request(address, streams, prelude, arguments, cwd, env):
    """Return the channel on which the server sends the pid, and later the exit code."""
    channel = socket.socket(socket.AF_UNIX)
    channel.connect(address)
    socket.send_fds(channel, [b"+"], streams)
    channel.sendall(marshal.dumps((prelude + MAIN, arguments, cwd, env)))
    channel.shutdown(socket.SHUT_WR)
    return channel


if __name__ == "__main__":
    channel = request(sys.argv[1], [0, 1, 2], "", sys.argv[2:], os.getcwd(), dict(os.environ))
    _pid, code = channel.makefile().readlines()
    sys.exit(int(code))
