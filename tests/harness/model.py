"""An endpoint that plays a script, in any protocol. A step is a function of the HTTP handler."""

import itertools
import json
import socket
import struct
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness.dialects import events_for

_ids = itertools.count(1)


@dataclass
class Request:
    path: str
    headers: dict
    raw: bytes
    port: int

    @property
    def body(self):
        return json.loads(self.raw)

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def last_message(self):
        return self.messages[-1]["content"]

    @property
    def tools(self):
        return [tool["function"]["name"] for tool in self.body["tools"]]

    @property
    def results(self):
        return [message["content"] for message in self.messages if message["role"] == "tool"]

    def is_about(self, task):
        return f"<task>\\n{task}".encode() in self.raw


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class ScriptedModel:
    def __init__(self):
        self.requests = []
        self.tunnels = []
        self.tls = None
        self.closing = threading.Event()
        self._steps = []
        self._others = {}
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.address = f"127.0.0.1:{self._server.server_port}"
        self.url = f"http://{self.address}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def script(self, *steps):
        """Answer requests with these steps in order. The last one repeats."""
        self._steps = list(steps)

    def script_for(self, task, *steps):
        """A script of its own for the sub-agent whose task starts with these words."""
        self._others[task] = list(steps)

    def repeat(self, step):
        """Put a step back, so that it answers the next request too."""
        self._steps.insert(0, step)

    def asked(self, task):
        """The requests of the agent whose task starts with these words."""
        return [request for request in self.requests if request.is_about(task)]

    def speak_tls(self, context):
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)

    def next_step(self, request):
        own = (steps for task, steps in self._others.items() if request.is_about(task))
        steps = next(own, self._steps)
        return steps.pop(0) if len(steps) > 1 else steps[0]

    @property
    def results(self):
        """Every tool result that the model has been sent."""
        return self.requests[-1].results

    def close(self):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.model = self.server.model
        self.sent = request = Request(self.path, headers, raw, self.client_address[1])
        self.model.requests.append(request)
        self.model.next_step(request)(self)

    do_GET = do_POST

    def do_CONNECT(self):
        """Be a proxy whose every tunnel ends here, so that no request can leave the machine."""
        model = self.server.model
        model.tunnels.append(self.path)
        if model.tls is None:
            return self.send_error(403)
        self.send_response(200)
        self.end_headers()
        self.close_connection = True
        with suppress(OSError), model.tls.wrap_socket(self.connection, server_side=True) as inner:
            _Handler(inner, self.client_address, self.server)
        return None

    def log_message(self, *_):
        pass


def stream(*events, end="done"):
    """Send events, and then `done`, a bare `close`, a `reset`, or `hold` the stream open."""

    def step(handler):
        handler.send_response(200)
        handler.send_header("content-type", "text/event-stream")
        handler.send_header("transfer-encoding", "chunked")
        handler.end_headers()
        for event in [*events, *(["[DONE]"] if end == "done" else [])]:
            text = event if isinstance(event, str) else json.dumps(event, ensure_ascii=False)
            data = f"data: {text}\n\n".encode()
            handler.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        if end == "hold":
            handler.model.closing.wait(120)
        if end == "reset":
            reset(handler)
        else:
            handler.wfile.write(b"0\r\n\r\n")

    return step


def reset(handler):
    handler.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    handler.rfile.close()
    handler.connection.close()
    handler.close_connection = True


def http(status, body, **headers):
    def step(handler):
        text = body if isinstance(body, str | bytes) else json.dumps(body)
        data = text.encode() if isinstance(text, str) else text
        handler.send_response(status)
        handler.send_header("content-length", str(len(data)))
        for name, value in headers.items():
            handler.send_header(name.replace("_", "-"), value)
        handler.end_headers()
        handler.wfile.write(data)

    return step


def once(condition, then):
    """Hold a reply back until something has happened."""

    def step(handler):
        while not condition():
            if handler.model.closing.wait(0.02):
                return
        then(handler)

    return step


def say(text, finish="stop", thought=""):
    return calls(text=text, finish=finish, thought=thought)


def calls(*pairs, text="", finish="stop", thought=""):
    """One reply with several calls. Arguments given as a string are sent as they are."""

    def step(handler):
        made = [
            (f"call_{next(_ids)}", name, given if isinstance(given, str) else json.dumps(given))
            for name, given in pairs
        ]
        stream(*events_for(handler.path, text, made, finish, thought), end="close")(handler)

    return step


def call(name, /, **arguments):
    return calls((name, arguments))
