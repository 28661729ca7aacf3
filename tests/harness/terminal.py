"""Runs `synapse` on a real pseudo-terminal."""

import os
import select

from harness.command import wait_until


class Terminal:
    """stderr and /dev/tty are the terminal; stdout stays a pipe, as in `x=$(synapse …)`."""

    def __init__(self, synapse, *arguments):
        self._master, slave = os.openpty()
        self._seen = b""
        self._answered = 0
        synapse.env["TERM"] = "xterm-256color"
        # A session leader gets the first terminal that it opens as its controlling one.
        plain = synapse.command
        synapse.command = ["sh", "-c", f'exec "$@" 2<>{os.ttyname(slave)}', "sh", *plain]
        self.process = synapse.start(*arguments, stderr=slave)
        synapse.command = plain
        self._slave = slave

    @property
    def screen(self):
        while select.select([self._master], [], [], 0)[0]:
            self._seen += os.read(self._master, 65536)
        return self._seen.decode(errors="replace")

    def answer(self, keys):
        self._answered += 1
        wait_until(lambda: self.screen.count("Allow it?") == self._answered)
        os.write(self._master, keys.encode())

    def finish(self):
        wait_until(lambda: self.screen is not None and self.process.poll() is not None)
        screen = self.screen
        os.close(self._master)
        os.close(self._slave)
        return self.process.returncode, self.process.stdout.read().decode(), screen
