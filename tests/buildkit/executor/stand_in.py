"""A service of the Remote Execution API on loopback, which enforces its rules and can misbehave.

`faults` maps a method's name to a function of (the method's own handler, request, context).
"""

import re
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import zstandard

from buildkit.store.remote.reapi.blobs import Content
from buildkit.store.remote.reapi.protocol import METHODS, QUEUED, SHA256, ZSTD, messages
from tests.buildkit.executor.worker import run_action

Code = grpc.StatusCode
INSTANCE, LARGEST_BATCH = "team/main", 2000
_RESOURCE = rf"{INSTANCE}/%s(blobs|compressed-blobs/zstd)/([0-9a-f]{{64}})/(\d+)"
_REQUESTS = {"WaitExecution": "OperationRequest", "CancelOperation": "OperationRequest"}


def operation(name, stage=3, **response):
    metadata = {"value": messages.ExecuteOperationMetadata(stage=stage).SerializeToString()}
    packed = {"value": messages.ExecuteResponse(**response).SerializeToString()}
    return messages.Operation(name=name, metadata=metadata, done=bool(response), response=packed)


def lacking_blobs():
    failure = messages.PreconditionFailure(violations=[{"type": "MISSING"}])
    url = "type.googleapis.com/google.rpc.PreconditionFailure"
    return messages.Status(
        code=9, details=[{"type_url": url, "value": failure.SerializeToString()}]
    )


class StandIn:
    def __init__(self, home):
        self.home, self.faults, self.stopped = home, {}, threading.Event()
        self.blobs, self.results, self.operations = {}, {}, {}
        self.calls, self.headers, self.commands, self.written, self.broken_rules = (
            [],
            [],
            [],
            [],
            [],
        )
        self.actions, self.cancelled = [], []

    def require(self, holds, rule):
        if not holds:
            self.broken_rules.append(rule)

    def get(self, digest):
        return self.blobs[digest.hash] if digest.size_bytes else b""

    def put(self, data):
        self.blobs[(content := Content.of(data)).hash] = data
        return content.digest

    def accept(self, data, digest):
        self.require(self.put(data) == digest, "a blob has its digest")
        self.require(data, "the empty blob is never sent")
        self.written.append(digest.hash)

    def GetCapabilities(self, request, context):
        cache = {
            "digest_functions": [SHA256],
            "max_batch_total_size_bytes": LARGEST_BATCH,
            "supported_compressors": [ZSTD],
        }
        execution = {"digest_function": SHA256, "exec_enabled": True}
        return messages.ServerCapabilities(
            cache_capabilities=cache, execution_capabilities=execution
        )

    def FindMissingBlobs(self, request, context):
        missing = [digest for digest in request.blob_digests if digest.hash not in self.blobs]
        return messages.FindMissingBlobsResponse(missing_blob_digests=missing)

    def BatchUpdateBlobs(self, request, context):
        self.require(sum(len(r.data) for r in request.requests) <= LARGEST_BATCH, "a batch fits")
        for each in request.requests:
            self.accept(each.data, each.digest)
        replies = [{"digest": each.digest} for each in request.requests]
        return messages.BatchUpdateBlobsResponse(responses=replies)

    def Write(self, requests, context):
        requests, at = list(requests), 0
        name = re.fullmatch(_RESOURCE % "uploads/[0-9a-f-]{36}/", requests[0].resource_name)
        for each in requests:
            self.require(each.write_offset == at, "writes follow one another")
            self.require(each.finish_write == (each is requests[-1]), "the last write finishes")
            at += len(each.data)
        data = b"".join(each.data for each in requests)
        data = data if name[1] == "blobs" else zstandard.decompress(data)
        self.accept(data, messages.Digest(hash=name[2], size_bytes=int(name[3])))
        return messages.WriteResponse(committed_size=at)

    def Read(self, request, context):
        name = re.fullmatch(_RESOURCE % "", request.resource_name)
        if name[2] not in self.blobs:
            context.abort(Code.NOT_FOUND, "")
        data = self.blobs[name[2]]
        data = data if name[1] == "blobs" else zstandard.compress(data, 1)
        for at in range(0, len(data), 100_000):
            yield messages.ReadResponse(data=data[at : at + 100_000])

    def GetActionResult(self, request, context):
        if request.action_digest.hash not in self.results:
            context.abort(Code.NOT_FOUND, "")
        return self.results[request.action_digest.hash]

    def UpdateActionResult(self, request, context):
        self.check(request.action_digest)
        self.results[request.action_digest.hash] = request.action_result
        return request.action_result

    def check_order(self, keys, what):
        self.require(keys == sorted(set(keys)), f"{what} are sorted and unique")

    def check_folder(self, digest):
        folder = messages.Directory.FromString(self.get(digest))
        names = [each.name for each in (*folder.files, *folder.directories)]
        self.require(len(set(names)) == len(names), "names in a folder are unique")
        self.require(all(re.fullmatch(r"(?!\.\.?$)[^/]+", n) for n in names), "a name is a segment")
        for nodes in (folder.files, folder.directories):
            self.check_order([each.name.encode() for each in nodes], "nodes")
        for each in folder.files:
            self.get(each.digest)
        for each in folder.directories:
            self.check_folder(each.digest)

    def check(self, digest):
        """The action and its command. Raises KeyError if a blob is missing."""
        action = messages.Action.FromString(self.get(digest))
        command = messages.Command.FromString(self.get(action.command_digest))
        self.check_folder(action.input_root_digest)
        self.check_order([each.name for each in command.environment_variables], "variables")
        self.check_order([(p.name, p.value) for p in action.platform.properties], "properties")
        self.check_order(list(command.output_paths), "outputs")
        self.require(action.platform == command.platform, "the platform is in both")
        paths = [command.arguments[0], *command.output_paths]
        self.require(not any(p[0] == "/" or ".." in p for p in paths), "paths are relative")
        return action, command

    def Execute(self, request, context):
        key, name = request.action_digest.hash, f"operations/{uuid.uuid4()}"
        self.actions.append(key)
        if key in self.results and not request.skip_cache_lookup:
            yield operation(name, result=self.results[key], cached_result=True)
            return
        try:
            action, command = self.check(request.action_digest)
        except KeyError:
            yield operation(name, status=lacking_blobs())
            return
        self.commands.append(command)
        self.operations[name] = self.results[key] = run_action(
            self.get, self.put, action, self.home
        )
        yield operation(name, QUEUED)
        yield operation(name, result=self.operations[name])

    def WaitExecution(self, request, context):
        if request.name not in self.operations:
            context.abort(Code.NOT_FOUND, "")
        yield operation(request.name, result=self.operations[request.name])

    def CancelOperation(self, request, context):
        self.cancelled.append(request.name)
        return messages.Empty()

    def handler(self, method):
        def handle(request, context):
            self.calls.append(method)
            self.headers.append(dict(context.invocation_metadata()))
            self.require(getattr(request, "instance_name", INSTANCE) == INSTANCE, "the instance")
            own, fault = getattr(self, method), self.faults.get(method)
            return fault(own, request, context) if fault else own(request, context)

        streams = method in ("Execute", "WaitExecution", "Read")
        shape = "stream_unary" if method == "Write" else f"unary_{'stream' if streams else 'unary'}"
        parse = getattr(messages, _REQUESTS.get(method, f"{method}Request")).FromString
        serialise = lambda reply: reply if isinstance(reply, bytes) else reply.SerializeToString()  # noqa: E731
        handlers = {method: getattr(grpc, f"{shape}_rpc_method_handler")(handle, parse, serialise)}
        return grpc.method_handlers_generic_handler(METHODS[method][0][1:], handlers)


@contextmanager
def serving(home, credentials=None):
    service = StandIn(home)
    server = grpc.server(ThreadPoolExecutor(32), list(map(service.handler, METHODS)))
    if credentials:
        port = server.add_secure_port("127.0.0.1:0", credentials)
    else:
        port = server.add_insecure_port("127.0.0.1:0")
    service.url = f"grpc{'s' if credentials else ''}://127.0.0.1:{port}/{INSTANCE}"
    server.start()
    try:
        yield service
    finally:
        service.stopped.set()
        server.stop(0).wait()
    assert not service.broken_rules
