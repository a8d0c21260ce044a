"""The messages of reapi.proto, and the calls that take them.

The classes live in a pool of their own, so they clash with no other copy of the protocol.
"""

from __future__ import annotations

import os
from types import SimpleNamespace
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from buildkit.base import documents


def _load() -> SimpleNamespace:
    data = documents.read_bytes(os.path.join(os.path.dirname(__file__), "reapi.binpb"))
    described = descriptor_pb2.FileDescriptorSet.FromString(data).file[0]
    pool = descriptor_pool.DescriptorPool()
    pool.Add(described)
    found = pool.FindFileByName(described.name).message_types_by_name
    return SimpleNamespace(**{n: message_factory.GetMessageClass(d) for n, d in found.items()})


messages: Any = _load()

SHA256, ZSTD, QUEUED = 1, 1, 2  # Values of DigestFunction, Compressor and ExecutionStage.
METADATA_HEADER = "build.bazel.remote.execution.v2.requestmetadata-bin"
_REAPI = "/build.bazel.remote.execution.v2."
# Each method's service, and the class of its replies.
METHODS: dict[str, tuple[str, Any]] = {
    "GetCapabilities": (_REAPI + "Capabilities", messages.ServerCapabilities),
    "FindMissingBlobs": (_REAPI + "ContentAddressableStorage", messages.FindMissingBlobsResponse),
    "BatchUpdateBlobs": (_REAPI + "ContentAddressableStorage", messages.BatchUpdateBlobsResponse),
    "GetActionResult": (_REAPI + "ActionCache", messages.ActionResult),
    "UpdateActionResult": (_REAPI + "ActionCache", messages.ActionResult),
    "Execute": (_REAPI + "Execution", messages.Operation),
    "WaitExecution": (_REAPI + "Execution", messages.Operation),
    "CancelOperation": ("/google.longrunning.Operations", messages.Empty),
    "Read": ("/google.bytestream.ByteStream", messages.ReadResponse),
    "Write": ("/google.bytestream.ByteStream", messages.WriteResponse),
}
