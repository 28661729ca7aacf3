"""Starts `synapse serve`, and talks to it with the `websockets` client."""

import itertools
import json
from pathlib import Path

from websockets.sync.client import connect


class Refused(Exception):
    pass


class Served:
    def __init__(self, synapse, *flags):
        self.process = synapse.start("serve", "--port", "0", "--json", *flags)
        self.about = json.loads(self.process.stdout.readline())
        self.token = Path(self.about["token_file"]).read_text()

    def connect(self, token=None, **options):
        headers = {"Authorization": f"Bearer {token or self.token}"} if token != "" else {}
        return Client(
            connect(
                self.about["url"], additional_headers=headers, proxy=None, legacy=True, **options
            )
        )


class Client:
    def __init__(self, socket):
        self.socket = socket
        self.events = []
        self._ids = itertools.count(1)

    def __call__(self, method, **params):
        name = next(self._ids)
        self.socket.send(
            json.dumps({"jsonrpc": "2.0", "id": name, "method": method, "params": params})
        )
        while (message := self._receive()).get("id") != name:
            pass
        if "error" in message:
            raise Refused(message["error"].get("data", {}).get("kind", message["error"]["code"]))
        return message["result"]

    def session(self):
        name = self("session.create")["session_id"]
        self("session.subscribe", session_id=name)
        return name

    def submit(self, session, prompt, **more):
        return self("task.submit", session_id=session, prompt=prompt, **more)["task_id"]

    def results(self, count):
        """The first so many, once they have come."""
        while len(found := [event for event in self.events if event["type"] == "result"]) < count:
            self._receive()
        return found

    def _receive(self):
        message = json.loads(self.socket.recv(120))
        self.events += [message["params"]] if message.get("method") == "event" else []
        return message
