"""Takes jobs to the cluster and brings their answers back. The only part that needs gRPC."""

from __future__ import annotations

import os
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import grpc

from buildkit.base.processes import Finished
from buildkit.compile.remote.job import Answer, Job
from buildkit.compile.remote.settings import Settings
from buildkit.store.locks import locked
from buildkit.store.projects import Project
from buildkit.store.remote.errors import Fault, Unavailable
from buildkit.store.remote.reapi.actions import Action
from buildkit.store.remote.reapi.blobs import Blobs, Content
from buildkit.store.remote.reapi.operation import Operation
from buildkit.store.remote.reapi.service import Service

_LARGEST_OUTPUT, _LONGEST_MESSAGES = 1 << 30, 16 << 20
_TIME_TO_CANCEL = 1.0


class Cluster:
    def __init__(self, project: Project, settings: Settings) -> None:
        self.project, self.platform = project, settings.platform
        self.service = Service(settings.endpoint, settings.timeout)
        self.blobs = Blobs(self.service)
        self._trips: set[Trip] = set()
        self._cancellations: list[Any] = []
        self._lock = threading.Lock()

    def send(self, job: Job) -> Trip:
        trip = Trip(self, job)
        with self._lock:
            self._trips.add(trip)
        return trip

    def forget(self, trip: Trip) -> None:
        """Cancels it, unless it is over."""
        with self._lock:
            self._trips.discard(trip)
            if told := trip.operation.cancel(_TIME_TO_CANCEL):
                self._cancellations.append(told)

    def close(self) -> None:
        with self._lock:
            trips = list(self._trips)
        for trip in trips:
            self.forget(trip)
        for told in self._cancellations:
            with suppress(grpc.RpcError, grpc.FutureCancelledError):  # Not every service can.
                told.result()
        self.service.close()


class Trip:
    """One job, on a thread that nothing has to wait for. `answer` may hold Unavailable or Fault."""

    def __init__(self, cluster: Cluster, job: Job) -> None:
        self._cluster, self._job = cluster, job
        self.operation = Operation(cluster.service)
        self.answer: Future[Answer] = Future()
        self.started = time.monotonic()
        self.is_sending_tools = False
        self.overhead: float | None = None  # Its seconds, less those in the queue and at work.
        threading.Thread(target=self._travel, daemon=True).start()

    def _travel(self) -> None:
        try:
            self.answer.set_result(self._run())
        except BaseException as error:
            self.answer.set_exception(error)

    def _tool(self, path: str) -> Content:
        return Content(self._cluster.project.digests.file(path) or "", os.path.getsize(path), path)

    def _upload(self, action: Action) -> None:
        blobs = self._cluster.blobs
        missing = blobs.missing(action.contents)
        if tools := [each for each in missing if isinstance(each.source, str)]:
            self.is_sending_tools = True
            for tool in tools:
                # Every pass of a cold build finds the tool missing. One sends it.
                with locked(self._cluster.project.store, f"upload {tool.hash}"):
                    blobs.upload(blobs.missing([tool]))
            self.is_sending_tools = False
        blobs.upload(each for each in missing if each not in tools)

    def _run(self) -> Answer:
        cluster, job = self._cluster, self._job
        if not cluster.service.capabilities.execution_capabilities.exec_enabled:
            raise Unavailable("is only a cache, and runs nothing")
        files = {name: self._tool(path) for name, path in job.tools.items()}
        files |= {name: Content.of(data) for name, data in job.inputs.items()}
        variables = job.environment.items()
        action = Action(job.arguments, files, job.outputs, variables, cluster.platform)
        response = self.operation.run(action, lambda: self._upload(action), afresh=False)
        if response.cached_result:
            with suppress(Fault):  # A cached result may be a worker's failure, or have lost a file.
                if response.result.exit_code == 0:
                    return self._fetch(response.result)
            response = self.operation.run(action, lambda: self._upload(action), afresh=True)
        answer, times = self._fetch(response.result), response.result.execution_metadata
        if answer.finished.cpu_seconds:
            queued = _between(times.queued_timestamp, times.worker_start_timestamp)
            self.overhead = time.monotonic() - self.started - queued - answer.finished.cpu_seconds
        return answer

    def _fetch(self, result: Any) -> Answer:
        if result.exit_code:
            return Answer(Finished(1), {})  # What it said is never shown.
        blobs, listed = self._cluster.blobs, {each.path: each for each in result.output_files}
        if not listed.keys() >= set(self._job.outputs):
            raise Fault("returned too few files")
        files = {
            name: blobs.read_output(listed[name], _LARGEST_OUTPUT) for name in self._job.outputs
        }

        def said(inline: bytes, digest: Any) -> str:
            is_apart = digest.hash and not inline
            return os.fsdecode(blobs.download(digest, _LONGEST_MESSAGES) if is_apart else inline)

        stdout = said(result.stdout_raw, result.stdout_digest)
        finished = Finished(0, stdout, said(result.stderr_raw, result.stderr_digest))
        times = result.execution_metadata
        finished.cpu_seconds = _between(
            times.execution_start_timestamp, times.execution_completed_timestamp
        ) or _between(times.worker_start_timestamp, times.worker_completed_timestamp)
        return Answer(finished, files)


def _between(start: Any, end: Any) -> float:
    """Zero if the service does not say."""
    seconds: float = end.seconds - start.seconds + (end.nanos - start.nanos) / 1e9
    return max(seconds, 0.0) if start.seconds else 0.0
