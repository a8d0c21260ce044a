"""Runs a job on an idle core of this machine while the cluster is late with it."""

from __future__ import annotations

import os
import time
from contextlib import ExitStack, suppress

from buildkit.base import documents
from buildkit.base.processes import Finished, Processes
from buildkit.compile.remote.job import Answer, Job

_NICENESS = 5  # Passes that have no other machine come first.


class Racer:
    """`held` ends it. Its tool starts no process of its own, so one signal is enough."""

    def __init__(self, processes: Processes, job: Job, folder: str, held: ExitStack) -> None:
        self._job, self._folder, self._started = job, folder, time.monotonic()
        job.lay_out(folder)
        self._streams = [held.enter_context(documents.nameless_file()) for _ in range(2)]
        out, err = (stream.fileno() for stream in self._streams)
        self._child = processes.start(job.arguments, folder, job.environment, out, err)
        held.callback(self._child.wait)
        held.callback(self._child.kill)
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, self._child.pid, os.nice(0) + _NICENESS)
            with open(f"/proc/{self._child.pid}/oom_score_adj", "w") as file:
                file.write("1000")

    def answer(self) -> Answer | None:
        """None while it runs."""
        if (status := self._child.poll()) is None:
            return None
        for stream in self._streams:
            stream.seek(0)
        stdout, stderr = (os.fsdecode(stream.read()) for stream in self._streams)
        finished = Finished(status, stdout, stderr)
        finished.cpu_seconds = time.monotonic() - self._started
        wanted = [] if status else self._job.outputs
        return Answer(finished, {n: documents.read_bytes(f"{self._folder}/{n}") for n in wanted})
