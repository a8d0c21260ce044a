"""Keeps the shared cache's objects in a service's action cache.

An object is the one output of an action that is never run, and whose command holds the object's
name. Its bytes are the same as in any other remote, and so are the seals inside.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from buildkit.store.remote.errors import Fault, Unavailable
from buildkit.store.remote.reapi.actions import Action
from buildkit.store.remote.reapi.blobs import Blobs, Content
from buildkit.store.remote.reapi.endpoint import Endpoint
from buildkit.store.remote.reapi.protocol import messages
from buildkit.store.remote.reapi.service import Service
from buildkit.store.remote.seals import Refused

_OUTPUT = "object"
_LONGEST_CALL = 600  # The transport has its own, shorter, allowance.


def _action(name: str) -> Action:
    return Action(["buildkit-shared-cache", name], {}, [_OUTPUT])


@contextmanager
def _as_objects() -> Iterator[None]:
    try:
        yield
    except Fault as fault:
        raise FileNotFoundError if fault.missing else Unavailable(str(fault)) from None


class ActionCacheObjects:
    def __init__(self, endpoint: Endpoint) -> None:
        self._service = Service(endpoint, _LONGEST_CALL)
        self._blobs = Blobs(self._service)

    def _output(self, name: str) -> Any:
        request = messages.GetActionResultRequest(action_digest=_action(name).digest)
        outputs = self._service.call("GetActionResult", request).output_files
        if len(outputs) != 1:
            raise FileNotFoundError
        return outputs[0]

    def head(self, name: str) -> None:
        with _as_objects():
            digest = self._output(name).digest
            if self._blobs.missing([Content(digest.hash, digest.size_bytes, b"")]):
                raise FileNotFoundError

    def get(self, name: str, most: int) -> Iterator[bytes]:
        with _as_objects():
            output = self._output(name)
            if output.digest.size_bytes > most:
                raise Refused("is larger than it may be")
            try:
                yield self._blobs.read_output(output, most)
            except Fault as fault:
                raise fault if fault.missing else Refused("is damaged") from None

    def put(self, name: str, data: bytes) -> None:
        action, content = _action(name), Content.of(data)
        result = {"output_files": [{"path": _OUTPUT, "digest": content.digest}]}
        request = messages.UpdateActionResultRequest(
            action_digest=action.digest, action_result=result
        )
        with _as_objects():
            self._blobs.upload(self._blobs.missing([content, *action.contents]))
            self._service.call("UpdateActionResult", request)

    def close(self) -> None:
        self._service.close()
