"""The parameters of the gateway's JSON-RPC methods. `task.submit` takes `gateway.Submission`."""

from typing import Annotated

from pydantic import Field

from synapse.agent.tool import Arguments

_SequenceNumber = Annotated[int, Field(ge=0, lt=2**63)]


class CreateParams(Arguments):
    """The parameters of `session.create`. Without an id, one is generated."""

    session_id: str | None = None


class SessionParams(Arguments):
    """The parameters of a method that acts on one session."""

    session_id: str


class SubscribeParams(SessionParams):
    """The parameters of `session.subscribe`. `after` is the last event that the client has."""

    after: _SequenceNumber = 0


class HistoryParams(SubscribeParams):
    """The parameters of `session.history`."""

    limit: int = Field(100, ge=1, le=1000)


class ListParams(Arguments):
    """The parameters of `session.list`. `after` is the last session of the previous page."""

    after: str | None = None
    limit: int = Field(100, ge=1, le=1000)


class TaskParams(Arguments):
    """The parameters of a method that acts on one task."""

    task_id: str


class SteerParams(TaskParams):
    """The parameters of `task.steer`."""

    text: str = Field(min_length=1, max_length=100_000)


class UploadParams(Arguments):
    """The parameters of `asset.upload`. `data` is an image in base64."""

    data: str
