"""The gateway's JSON-RPC 2.0 methods, independent of the transport."""

import asyncio
import base64
import json
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from typing import Any

from pydantic import ValidationError

from synapse.agent.tool import Arguments
from synapse.config.settings import describe_error
from synapse.core import strict_json
from synapse.core.errors import InvalidError, to_synapse_error
from synapse.core.images import MAX_IMAGE_BYTES, image_type
from synapse.core.messages import Json
from synapse.core.text import one_line
from synapse.serve.gateway import Gateway, Submission
from synapse.serve.rpc_params import (
    CreateParams,
    HistoryParams,
    ListParams,
    SessionParams,
    SteerParams,
    SubscribeParams,
    TaskParams,
    UploadParams,
)
from synapse.session import catalog
from synapse.session.log import new_session_id
from synapse.workspace.location import find_root

# JSON-RPC's error codes.
_PARSE_ERROR = -32700
_INVALID_REQUEST = -32600
_METHOD_NOT_FOUND = -32601
_INVALID_PARAMS = -32602
_SERVER_ERROR = -32000


class RpcConnection:
    """One client's connection: answers its requests, and sends the events it has subscribed to."""

    def __init__(self, gateway: Gateway, send: Callable[[str], Awaitable[None]]) -> None:
        self._gateway = gateway
        self._journal = gateway.journal
        self._send = send
        self._subscriptions: dict[str, asyncio.Task[None]] = {}  # By session id.
        self._methods: dict[str, tuple[type[Arguments], Callable[[Any], Json]]] = {
            "session.create": (CreateParams, self._create_session),
            "session.list": (ListParams, self._list_sessions),
            "session.resume": (SessionParams, self._resume_session),
            "session.subscribe": (SubscribeParams, self._subscribe),
            "session.unsubscribe": (SessionParams, self._unsubscribe),
            "session.history": (HistoryParams, self._history),
            "task.submit": (Submission, self._submit_task),
            "task.get": (TaskParams, self._get_task),
            "task.steer": (SteerParams, self._steer_task),
            "task.cancel": (TaskParams, self._cancel_task),
            "task.patch": (TaskParams, self._get_patch),
            "asset.upload": (UploadParams, self._upload_asset),
        }

    async def receive(self, text: str) -> None:
        """Handle one message, which is a request or a batch of them, and send any response."""
        try:
            message = strict_json.parse(text)
        except ValueError as error:
            await self._send(json.dumps(_error_response(None, _PARSE_ERROR, str(error))))
            return
        response: Json | list[Json] | None
        if isinstance(message, list) and message:
            response = self._respond_to_batch(message)
        else:
            response = self._respond(message)
        if response:
            await self._send(json.dumps(response))

    async def close(self) -> None:
        """End the client's subscriptions. Its tasks continue."""
        for subscription in self._subscriptions.values():
            subscription.cancel()
        await asyncio.gather(*self._subscriptions.values(), return_exceptions=True)

    def _respond_to_batch(self, requests: list[Any]) -> list[Json]:
        responses = [self._respond(request) for request in requests]
        return [response for response in responses if response is not None]

    def _respond(self, request: Any) -> Json | None:
        """Handle one request. Return its response, or None if it is a notification."""
        if not isinstance(request, dict):
            return _invalid_request(None)
        request_id = request.get("id")
        if not isinstance(request.get("method"), str) or request.get("jsonrpc") != "2.0":
            return _invalid_request(request_id)
        response = self._call(request_id, request["method"], request.get("params", {}))
        return response if "id" in request else None

    def _call(self, request_id: object, method: str, params: object) -> Json:
        if method not in self._methods:
            message = f"The methods are: {', '.join(self._methods)}."
            return _error_response(request_id, _METHOD_NOT_FOUND, message)
        params_class, handler = self._methods[method]
        try:
            result = handler(params_class.model_validate(params))
        except ValidationError as error:
            problem = describe_error(error, "no such parameter")
            return _error_response(request_id, _INVALID_PARAMS, one_line(problem))
        except Exception as raised:
            cause = to_synapse_error(raised)
            message = one_line(cause.message, 1000)
            data = {"kind": cause.kind, "hint": cause.hint}
            return _error_response(request_id, _SERVER_ERROR, message, data)
        return {"jsonrpc": "2.0", "id": request_id, "result": result}

    def _create_session(self, params: CreateParams) -> Json:
        session_id = params.session_id
        if session_id is None:
            session_id = new_session_id()
        session_id = catalog.checked_id(session_id)
        env = self._gateway.env
        if not self._journal.has_session(session_id) and env.session_file(session_id).exists():
            message = f"The session {session_id} exists."
            raise InvalidError("exists", message, hint="Use session.resume.")
        return self._add_session(session_id)

    def _resume_session(self, params: SessionParams) -> Json:
        """Open one of the gateway's sessions, or one that `exec` started in this workspace."""
        env = self._gateway.env
        session_id = catalog.checked_id(params.session_id)
        entry = catalog.read_summary(env.session_file(session_id))
        if not entry or entry.workspace != str(find_root(env.cwd)):
            self._require_session(session_id)
        return self._add_session(session_id)

    def _list_sessions(self, params: ListParams) -> Json:
        session_ids = self._journal.sessions(params.after, params.limit)
        return {"sessions": [self._describe_session(session_id) for session_id in session_ids]}

    def _subscribe(self, params: SubscribeParams) -> Json:
        session_id = params.session_id

        async def forward_events() -> None:
            async with aclosing(self._gateway.subscribe(session_id, params.after)) as events:
                async for event in events:
                    notification = {"jsonrpc": "2.0", "method": "event", "params": event}
                    await self._send(json.dumps(notification))

        self._unsubscribe(params)
        self._subscriptions[session_id] = asyncio.create_task(forward_events())
        return self._describe_session(session_id)

    def _unsubscribe(self, params: SessionParams) -> Json:
        self._require_session(params.session_id)
        if subscription := self._subscriptions.pop(params.session_id, None):
            subscription.cancel()
        return {}

    def _history(self, params: HistoryParams) -> Json:
        self._require_session(params.session_id)
        events = self._journal.events(params.session_id, params.after, params.limit)
        next_after = None
        if events and events[-1]["seq"] < self._journal.last_seq(params.session_id):
            next_after = events[-1]["seq"]
        return {"events": events, "next": next_after}

    def _submit_task(self, submission: Submission) -> Json:
        self._require_session(submission.session_id)
        task, is_repeated = self._gateway.submit(submission)
        return task.to_json() | {"repeated": is_repeated}

    def _get_task(self, params: TaskParams) -> Json:
        return self._gateway.task(params.task_id).to_json()

    def _steer_task(self, params: SteerParams) -> Json:
        self._gateway.steer(params.task_id, params.text)
        return self._get_task(params)

    def _cancel_task(self, params: TaskParams) -> Json:
        self._gateway.cancel(params.task_id)
        return self._get_task(params)

    def _get_patch(self, params: TaskParams) -> Json:
        path = self._gateway.patch_file(params.task_id)
        if not path.exists():
            raise InvalidError("no_patch", "Only a dry run has a patch, once it has ended.")
        return {"data": base64.b64encode(path.read_bytes()).decode()}

    def _upload_asset(self, params: UploadParams) -> Json:
        try:
            data = base64.b64decode(params.data, validate=True)
        except ValueError:
            raise InvalidError("input", "The data is not in base64.") from None
        media_type = image_type(data)
        if len(data) > MAX_IMAGE_BYTES or not media_type:
            raise InvalidError("input", "An asset is a PNG, JPEG, GIF or WebP of up to 20 MiB.")
        with self._journal.durable_transaction():
            return {"asset_id": self._journal.add_asset(data), "media_type": media_type}

    def _add_session(self, session_id: str) -> Json:
        with self._journal.durable_transaction():
            self._journal.add_session(session_id)
        return self._describe_session(session_id)

    def _require_session(self, session_id: str) -> None:
        if not self._journal.has_session(session_id):
            message = f"There is no session {session_id!r}."
            raise InvalidError("no_session", message, hint="Use session.create.")

    def _describe_session(self, session_id: str) -> Json:
        return {
            "session_id": session_id,
            "last_seq": self._journal.last_seq(session_id),
            "queue": self._journal.unfinished_tasks(session_id),
        }


def _invalid_request(request_id: object) -> Json:
    return _error_response(request_id, _INVALID_REQUEST, "It is not a request of JSON-RPC 2.0.")


def _error_response(request_id: object, code: int, message: str, data: Json | None = None) -> Json:
    error: Json = {"code": code, "message": message}
    if data:
        error["data"] = data
    return {"jsonrpc": "2.0", "id": request_id, "error": error}
