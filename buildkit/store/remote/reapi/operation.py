"""Has a service run one action, and follows it through lost blobs and broken streams."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from buildkit.store.remote.errors import Fault, Unavailable
from buildkit.store.remote.reapi.actions import Action
from buildkit.store.remote.reapi.protocol import QUEUED, messages
from buildkit.store.remote.reapi.service import Code, Service, code_of, explain

_MOST_SETBACKS = 4
_BROKEN = (Code.UNAVAILABLE, Code.INTERNAL, Code.CANCELLED, Code.DEADLINE_EXCEEDED, Code.ABORTED)
_STATUS_TRAILER = "grpc-status-details-bin"


def _lacks_blobs(status: Any) -> bool:
    """FAILED_PRECONDITION without such a violation means that there is no worker."""
    details = (d for d in status.details if d.type_url.endswith(".PreconditionFailure"))
    failures = (messages.PreconditionFailure.FromString(each.value) for each in details)
    return any(v.type == "MISSING" for failure in failures for v in failure.violations)


class Operation:
    """`run` blocks. Another thread may call `cancel`, or read `queued_since`."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self.queued_since: float | None = None
        self._name = ""  # Known from the first reply until the last.
        self._stream: Any = None
        self._cancelled = False
        self._lock = threading.Lock()

    def run(self, action: Action, upload: Callable[[], None], afresh: bool) -> Any:
        """The ExecuteResponse. `upload` sends whatever the service lacks."""
        request = messages.ExecuteRequest(
            instance_name=self._service.instance,
            action_digest=action.digest,
            skip_cache_lookup=afresh,
        )
        upload()
        setbacks = 0
        while True:
            resumed, started = bool(self._name), time.monotonic()
            try:
                status, response = self._follow(request)
                code, lacks_blobs = code_of(status), _lacks_blobs(status)
            except DecodeError:
                raise Fault("sent a malformed answer") from None
            if response is not None and code == Code.OK:
                return response
            # A proxy may cut every long stream, and a long action must outlast that.
            setbacks += time.monotonic() - started < self._service.timeout or not self._name
            if setbacks >= _MOST_SETBACKS:
                break
            if code == Code.NOT_FOUND or lacks_blobs:
                self._name = ""
                if not resumed or lacks_blobs:
                    upload()
            elif response is None and code in _BROKEN:
                time.sleep(0.1 * setbacks)
            else:
                break
        if code == Code.FAILED_PRECONDITION:
            raise Fault("keeps losing files" if lacks_blobs else "has no worker for this platform")
        # In a response the code is about one worker, and not about the service.
        raise explain(code) if response is None else Fault(f"could not run a pass ({code.name})")

    def _follow(self, request: Any) -> tuple[Any, Any]:
        """The status, and the response if the stream got that far."""
        with self._lock:
            if self._cancelled:
                raise Unavailable("is no longer needed")
            waiting = messages.OperationRequest(name=self._name)
            method, asked = ("WaitExecution", waiting) if self._name else ("Execute", request)
            self._stream = self._service.start(method, asked, None)
        try:
            for operation in self._stream:
                self._name = operation.name
                stage = messages.ExecuteOperationMetadata.FromString(operation.metadata.value).stage
                since = self.queued_since or time.monotonic()
                self.queued_since = since if stage == QUEUED else None
                if operation.done:
                    self._name, self.queued_since = "", None
                    response = messages.ExecuteResponse.FromString(operation.response.value)
                    if not response.status.code and not response.HasField("result"):
                        raise Fault("sent a malformed answer")
                    return response.status, response
        except grpc.RpcError as error:
            trailers: Any = error.trailing_metadata() or ()
            status = messages.Status.FromString(dict(trailers).get(_STATUS_TRAILER, b""))
            status.code = error.code().value[0]
            return status, None
        finally:
            self._stream.cancel()
        return messages.Status(code=Code.ABORTED.value[0]), None

    def cancel(self, timeout: float) -> Any:
        """Returns a future for the service's answer, if it had to be told."""
        with self._lock:
            name, was_cancelled, self._cancelled = self._name, self._cancelled, True
            if self._stream:
                self._stream.cancel()
        if name and not was_cancelled:
            with suppress(Unavailable):
                request = messages.OperationRequest(name=name)
                return self._service.start("CancelOperation", request, timeout)
        return None
