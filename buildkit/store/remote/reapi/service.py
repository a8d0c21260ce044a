"""A channel to one service: its calls, their deadlines, and its errors in our own words."""

from __future__ import annotations

import os
import threading
import time
import uuid
from collections.abc import Callable
from typing import Any, TypeVar

import grpc

from buildkit.store.remote.errors import Fault, Unavailable
from buildkit.store.remote.reapi.endpoint import Endpoint
from buildkit.store.remote.reapi.protocol import METADATA_HEADER, METHODS, SHA256, messages

T = TypeVar("T")

LARGEST_MESSAGE = 8 << 20
Code = grpc.StatusCode
_CODES = {code.value[0]: code for code in Code}
_SLOWEST_LINK = 100_000  # Bytes a second.
_FATAL = {
    Code.UNAVAILABLE: "cannot be reached",
    Code.DEADLINE_EXCEEDED: "is too slow, or does not answer",
    Code.UNAUTHENTICATED: "refused access",
    Code.PERMISSION_DENIED: "refused access",
    Code.UNIMPLEMENTED: "does not offer this service",
}


def code_of(status: Any) -> Code:
    return _CODES.get(status.code, Code.UNKNOWN)


def explain(code: Code) -> Unavailable | Fault:
    """The service's own text is left out, since it may repeat a token."""
    if code in _FATAL:
        return Unavailable(_FATAL[code])
    return Fault(f"answered {code.name}", missing=code == Code.NOT_FOUND)


class Service:
    """Safe to share between threads. Calls raise Unavailable or Fault."""

    def __init__(self, endpoint: Endpoint, timeout: float) -> None:
        self.instance, self.timeout = endpoint.instance, timeout
        about = messages.RequestMetadata(
            tool_details={"tool_name": "buildkit"}, tool_invocation_id=str(uuid.uuid4())
        )
        self._headers = (*endpoint.headers, (METADATA_HEADER, about.SerializeToString()))
        if "GRPC_VERBOSITY" not in os.environ:
            os.putenv("GRPC_VERBOSITY", "NONE")  # Not in os.environ, which steps inherit.
        options = [("grpc.max_receive_message_length", LARGEST_MESSAGE)]
        if endpoint.secure:
            tls = grpc.ssl_channel_credentials(endpoint.roots, endpoint.key, endpoint.certificate)
            self._channel = grpc.secure_channel(endpoint.target, tls, options)
        else:
            self._channel = grpc.insecure_channel(endpoint.target, options)
        self._asking = threading.Lock()
        self._capabilities: Any = None

    def start(self, method: str, request: Any, timeout: float | None) -> Any:
        """Begins a call: an iterator if its replies stream, and otherwise a future."""
        service, reply = METHODS[method]
        streams = method in ("Execute", "WaitExecution", "Read")
        shape = "stream_unary" if method == "Write" else f"unary_{'stream' if streams else 'unary'}"
        try:
            call = getattr(self._channel, shape)(
                f"{service}/{method}", lambda each: each.SerializeToString(), reply.FromString
            )
            return (call if streams else call.future)(request, timeout, self._headers)
        except ValueError:
            raise Unavailable("is no longer connected") from None

    def deadline(self, size: int) -> float:
        """The seconds that a call may take if it moves `size` bytes."""
        return self.timeout + size / _SLOWEST_LINK

    def retrying(self, attempt: Callable[[], T]) -> T:
        """A connection that a proxy has dropped fails one call, and serves the next."""
        for is_last in (False, True):
            try:
                return attempt()
            except grpc.FutureCancelledError:
                code = Code.CANCELLED
            except grpc.RpcError as error:
                code = error.code()
            if is_last or code != Code.UNAVAILABLE:
                break
            time.sleep(0.1)
        raise explain(code)

    def call(self, method: str, request: Any) -> Any:
        request.instance_name = self.instance
        deadline = self.deadline(request.ByteSize())
        return self.retrying(lambda: self.start(method, request, deadline).result())

    @property
    def capabilities(self) -> Any:
        with self._asking:
            if self._capabilities is None:
                try:
                    self._capabilities = self.call(
                        "GetCapabilities", messages.GetCapabilitiesRequest()
                    )
                except (Unavailable, Fault) as error:
                    self._capabilities = Unavailable(str(error))
        if isinstance(self._capabilities, Unavailable):
            raise self._capabilities
        if SHA256 not in (self._capabilities.cache_capabilities.digest_functions or [SHA256]):
            raise Unavailable("does not use SHA-256")
        return self._capabilities

    def close(self) -> None:
        self._channel.close()
