"""Runs `synapse` on a real pseudo-terminal."""

import os
import select
import termios

from harness.command import wait_until


class Terminal:
    """stderr and /dev/tty are the terminal; stdout stays a pipe, as in `x=$(synapse …)`."""

    def __init__(self, synapse, *arguments, with_stdin=False, whole=False):
        self._master, slave = os.openpty()
        self._seen = b""
        self._answered = self._replied_at = 0
        synapse.env["TERM"] = "xterm-256color"
        # A session leader gets the first terminal that it opens as its controlling one.
        prelude = synapse.prelude
        synapse.prelude += "\nimport os; os.close(os.open(os.ttyname(2), os.O_RDWR))\n"
        names = ["stdin"] * (with_stdin or whole) + ["stdout"] * whole
        termios.tcsetwinsize(slave, (40, 120))
        self.process = synapse.start(*arguments, stderr=slave, **dict.fromkeys(names, slave))
        synapse.prelude = prelude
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

    def reply(self, question, line):
        """Type a line once `question` has appeared after the last reply."""
        wait_until(lambda: question in self.screen[self._replied_at :])
        self._replied_at = len(self.screen)
        os.write(self._master, f"{line}\n".encode())

    def type(self, keys, then=None):
        """With `then`, wait until that has appeared since."""
        start = len(self.screen)
        os.write(self._master, keys.encode())
        wait_until(lambda: then is None or then in self.screen[start:])
        return self.screen[start:]

    def finish(self):
        wait_until(lambda: self.screen is not None and self.process.poll() is not None)
        screen = self.screen
        os.close(self._master)
        os.close(self._slave)
        printed = self.process.stdout.read().decode() if self.process.stdout else ""
        return self.process.returncode, printed, screen
