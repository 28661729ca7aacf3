"""One client's JSON-RPC 2.0 conversation with the gateway, whatever carries it."""

import asyncio
import base64
import json
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from typing import Annotated, Any

from pydantic import Field, ValidationError

from synapse.agent.tool import Arguments
from synapse.config.settings import problem_of
from synapse.core import strict_json
from synapse.core.errors import InvalidError, explain
from synapse.core.images import MAX_IMAGE_BYTES, image_type
from synapse.core.messages import Json
from synapse.core.text import one_line
from synapse.serve.gateway import Gateway, Submission
from synapse.session import catalog
from synapse.session.log import new_session_id
from synapse.workspace.location import find_root

_PARSE_ERROR, _INVALID_REQUEST, _NO_METHOD, _INVALID_PARAMS, _REFUSED = (
    -32700,
    -32600,
    -32601,
    -32602,
    -32000,
)
_Seq = Annotated[int, Field(ge=0, lt=2**63)]


class NewSession(Arguments):
    session_id: str | None = None


class OfSession(Arguments):
    session_id: str


class Subscription(OfSession):
    after: _Seq = 0


class History(Subscription):
    limit: int = Field(100, ge=1, le=1000)


class Listing(Arguments):
    after: str | None = None
    limit: int = Field(100, ge=1, le=1000)


class OfTask(Arguments):
    task_id: str


class Steer(OfTask):
    text: str = Field(min_length=1, max_length=100_000)


class Upload(Arguments):
    data: str


class Peer:
    def __init__(self, gateway: Gateway, send: Callable[[str], Awaitable[None]]) -> None:
        self._gateway = gateway
        self._journal = gateway.journal
        self._send = send
        self._following: dict[str, asyncio.Task[None]] = {}
        self._methods: dict[str, tuple[type[Arguments], Callable[[Any], Json]]] = {
            "session.create": (NewSession, self._create),
            "session.list": (Listing, self._list),
            "session.resume": (OfSession, self._resume),
            "session.subscribe": (Subscription, self._subscribe),
            "session.unsubscribe": (OfSession, self._unsubscribe),
            "session.history": (History, self._history),
            "task.submit": (Submission, self._submit),
            "task.get": (OfTask, self._get),
            "task.steer": (Steer, self._steer),
            "task.cancel": (OfTask, self._cancel),
            "task.patch": (OfTask, self._patch),
            "asset.upload": (Upload, self._upload),
        }

    async def receive(self, text: str) -> None:
        try:
            message = strict_json.parse(text)
        except ValueError as error:
            await self._send(json.dumps(_error(None, _PARSE_ERROR, str(error))))
            return
        is_batch = isinstance(message, list) and bool(message)
        answers = list(filter(None, map(self._answer, message if is_batch else [message])))
        if answers:
            await self._send(json.dumps(answers if is_batch else answers[0]))

    async def close(self) -> None:
        for task in self._following.values():
            task.cancel()
        await asyncio.gather(*self._following.values(), return_exceptions=True)

    def _answer(self, request: Any) -> Json | None:
        is_request = isinstance(request, dict) and isinstance(request.get("method"), str)
        if not (is_request and request.get("jsonrpc") == "2.0"):
            name = request.get("id") if isinstance(request, dict) else None
            return _error(name, _INVALID_REQUEST, "It is not a request of JSON-RPC 2.0.")
        answer = self._call(request.get("id"), request["method"], request.get("params", {}))
        return answer if "id" in request else None

    def _call(self, name: object, method: str, parameters: object) -> Json:
        if method not in self._methods:
            return _error(name, _NO_METHOD, f"The methods are: {', '.join(self._methods)}.")
        form, act = self._methods[method]
        try:
            return {"jsonrpc": "2.0", "id": name, "result": act(form.model_validate(parameters))}
        except ValidationError as error:
            problem = problem_of(error, "no such parameter")
            return _error(name, _INVALID_PARAMS, one_line(problem))
        except Exception as raised:
            cause = explain(raised)
            return _error(
                name, _REFUSED, one_line(cause.message, 1000), kind=cause.kind, hint=cause.hint
            )

    def _create(self, asked: NewSession) -> Json:
        name = catalog.checked_id(
            new_session_id() if asked.session_id is None else asked.session_id
        )
        if not self._journal.has_session(name) and self._gateway.env.session_file(name).exists():
            raise InvalidError("exists", f"The session {name} exists.", hint="Use session.resume.")
        return self._adopt(name)

    def _resume(self, asked: OfSession) -> Json:
        """Also one that `exec` began, if that was in this workspace."""
        env, name = self._gateway.env, catalog.checked_id(asked.session_id)
        entry = catalog.entry_of(env.session_file(name))
        return self._adopt(
            name if entry and entry.workspace == str(find_root(env.cwd)) else self._known(name)
        )

    def _list(self, asked: Listing) -> Json:
        return {
            "sessions": list(map(self._describe, self._journal.sessions(asked.after, asked.limit)))
        }

    def _subscribe(self, asked: Subscription) -> Json:
        name = asked.session_id

        async def forward() -> None:
            async with aclosing(self._gateway.follow(name, asked.after)) as events:
                async for event in events:
                    await self._send(
                        json.dumps({"jsonrpc": "2.0", "method": "event", "params": event})
                    )

        self._unsubscribe(asked)
        self._following[name] = asyncio.create_task(forward())
        return self._describe(name)

    def _unsubscribe(self, asked: OfSession) -> Json:
        if task := self._following.pop(self._known(asked.session_id), None):
            task.cancel()
        return {}

    def _history(self, asked: History) -> Json:
        events = self._journal.events(self._known(asked.session_id), asked.after, asked.limit)
        has_more = events and events[-1]["seq"] < self._journal.last_seq(asked.session_id)
        return {"events": events, "next": events[-1]["seq"] if has_more else None}

    def _submit(self, asked: Submission) -> Json:
        self._known(asked.session_id)
        entry, is_repeated = self._gateway.submit(asked)
        return entry.to_json() | {"repeated": is_repeated}

    def _get(self, asked: OfTask) -> Json:
        return self._gateway.task(asked.task_id).to_json()

    def _steer(self, asked: Steer) -> Json:
        self._gateway.steer(asked.task_id, asked.text)
        return self._get(asked)

    def _cancel(self, asked: OfTask) -> Json:
        self._gateway.cancel(asked.task_id)
        return self._get(asked)

    def _patch(self, asked: OfTask) -> Json:
        if not (path := self._gateway.patch_file(asked.task_id)).exists():
            raise InvalidError("no_patch", "Only a dry run has a patch, once it has ended.")
        return {"data": base64.b64encode(path.read_bytes()).decode()}

    def _upload(self, asked: Upload) -> Json:
        try:
            data = base64.b64decode(asked.data, validate=True)
        except ValueError:
            raise InvalidError("input", "The data is not in base64.") from None
        if len(data) > MAX_IMAGE_BYTES or not (media_type := image_type(data)):
            raise InvalidError("input", "An asset is a PNG, JPEG, GIF or WebP of up to 20 MiB.")
        with self._journal.durably():
            return {"asset_id": self._journal.add_asset(data), "media_type": media_type}

    def _adopt(self, name: str) -> Json:
        with self._journal.durably():
            self._journal.add_session(name)
        return self._describe(name)

    def _known(self, name: str) -> str:
        if not self._journal.has_session(name):
            raise InvalidError(
                "no_session", f"There is no session {name!r}.", hint="Use session.create."
            )
        return name

    def _describe(self, name: str) -> Json:
        journal = self._journal
        return {
            "session_id": name,
            "last_seq": journal.last_seq(name),
            "queue": journal.unfinished(name),
        }


def _error(name: object, code: int, message: str, **data: object) -> Json:
    error = {"code": code, "message": message, **({"data": data} if data else {})}
    return {"jsonrpc": "2.0", "id": name, "error": error}
