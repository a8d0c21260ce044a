"""Decides where each pass runs, and runs it here after all if the cluster fails it."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Mapping
from concurrent import futures
from contextlib import ExitStack
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from buildkit.base.processes import Cancelled, Finished
from buildkit.compile.context import StepContext
from buildkit.compile.job_slots import SharedSlots
from buildkit.compile.remote import cuda_pass
from buildkit.compile.remote.gcc_pass import GccPass
from buildkit.compile.remote.health import Health
from buildkit.compile.remote.job import Answer, Call, Job, Portable, StaysHere
from buildkit.compile.remote.race import Racer
from buildkit.compile.remote.settings import Settings
from buildkit.compile.remote.times import PassTimes
from buildkit.project import host
from buildkit.store.projects import Project
from buildkit.store.remote.errors import Fault, Unavailable

if TYPE_CHECKING:
    from buildkit.compile.remote.cluster import Cluster, Trip

_TICK = 0.1
_GRACE = 1.0  # Seconds in the cluster's queue, or beyond a pass's recorded time, before a race.


def _portable(call: Call) -> Portable | None:
    if not call.words or call.context.environment.get("LD_PRELOAD"):
        return None
    try:
        is_cuda = os.path.basename(call.program) in cuda_pass.TOOLS
        return cuda_pass.CudaPass(call) if is_cuda else GccPass(call)
    except StaysHere:
        return None


class Dispatcher:
    """Safe to share between threads."""

    def __init__(self, project: Project, settings: Settings, health: Health) -> None:
        self._project, self._settings, self._health = project, settings, health
        self.jobs = settings.jobs
        self.stopped = False
        self._times = PassTimes(project)
        self._cluster: Cluster | None = None
        self._connecting = threading.Lock()

    def run(
        self,
        context: StepContext,
        argv: list[str],
        cwd: str,
        environment: Mapping[str, str],
        peak: int,
    ) -> Finished:
        call = Call(context, argv, cwd, environment)
        portable = _portable(call)
        name = context.layout.name(portable.output) if portable else ""
        finished = None
        if portable and self._pays(name):
            finished = self._try_elsewhere(call, portable, name, peak)
        if finished is None or finished.status:
            failed_there = finished is not None and finished.remote
            with context.budget.taking(peak):
                self._check_stopped(context)
                finished = context.processes.run(argv, cwd, environment)
            if failed_there and finished.status == 0:
                self._health.setback("failed a pass that succeeds here")
        if portable and finished.status == 0 and finished.cpu_seconds:
            self._times.record(name, finished.cpu_seconds)
        return finished

    def _pays(self, name: str) -> bool:
        """With nothing to go by, it goes: otherwise a first build would gain nothing."""
        if self._health.lost:
            return False
        expected, least = self._times.recorded(name), self._settings.shortest
        if expected is None:
            expected = self._times.usual(name)
        return expected is None or expected >= (self._health.break_even if least is None else least)

    def _check_stopped(self, context: StepContext) -> None:
        if self.stopped or context.processes.cancelled:
            raise Cancelled

    def _try_elsewhere(
        self, call: Call, portable: Portable, name: str, peak: int
    ) -> Finished | None:
        context = call.context
        with ExitStack() as held:
            while not self._take(held, "remote job", self.jobs):
                self._check_stopped(context)
                if self._health.lost or _has_idle_core(context, peak):
                    return None
                time.sleep(_TICK)
            # The recorder takes no notice of what is under the step's TMPDIR.
            parent = call.environment.get("TMPDIR")
            scratch = held.enter_context(TemporaryDirectory(dir=parent, ignore_cleanup_errors=True))
            try:
                # A CUDA unit makes several trips in a row, so its own go first.
                with context.budget.taking(0, can_wait=isinstance(portable, GccPass)):
                    if self._health.lost:
                        return None
                    job = portable.prepare(scratch)
                recorded = self._times.recorded(name)
                answer = self._await(context, job, recorded, peak, f"{scratch}/race")
                if answer is None or answer.finished.status:
                    return answer.finished if answer else None
                with context.budget.taking(0):
                    finished = portable.conclude(answer, scratch)
            except (StaysHere, OSError, UnicodeError):
                return None  # If the pass itself meets the same trouble, it will say so.
        finished.peak = peak  # Not measured, so the next local run keeps its estimate.
        return finished

    def _take(self, held: ExitStack, kind: str, count: int) -> bool:
        """One of `count` places, which every process that uses this store shares."""
        if release := SharedSlots(self._project.store, kind, count).take():
            held.callback(release)
        return release is not None

    def _connected(self) -> Cluster:
        with self._connecting:
            if self.stopped:
                raise Cancelled
            if self._cluster is None:
                from buildkit.compile.remote.cluster import Cluster  # gRPC is slow to import.

                self._cluster = Cluster(self._project, self._settings)
            return self._cluster

    def _await(
        self, context: StepContext, job: Job, recorded: float | None, peak: int, folder: str
    ) -> Answer | None:
        cluster, racer = self._connected(), None
        with ExitStack() as held:
            trip = cluster.send(job)
            held.callback(cluster.forget, trip)
            while not futures.wait([trip.answer], _TICK).done:
                self._check_stopped(context)
                if racer and (answer := racer.answer()):
                    self._outrun(trip)
                    return answer
                if racer is None and self._health.lost:
                    return None
                may_race = racer is None and self._is_late(trip, recorded)
                may_race = may_race and _has_idle_core(context, peak)
                if may_race and self._take(held, "race", host.usable_cores()):
                    racer = Racer(context.processes, job, folder, held)
            self._check_stopped(context)
            return self._outcome(trip)

    def _is_late(self, trip: Trip, recorded: float | None) -> bool:
        now = time.monotonic()
        if self._health.is_behind or now - trip.started > self._settings.timeout:
            return True
        if self._settings.shortest is not None:
            return False  # The user has said what is worth sending.
        overdue = 0.0 if recorded is None else now - trip.started - recorded
        queued = now - (trip.operation.queued_since or now)
        return max(queued, overdue - self._health.break_even) > _GRACE

    def _outrun(self, trip: Trip) -> None:
        """A busy cluster may lose a race. One that finished nothing meanwhile is in trouble."""
        if self._health.last_answer > trip.started:
            return
        self._health.is_behind = True
        if trip.is_sending_tools:
            self._health.note("is slow to take the compiler; some passes ran here instead")
        else:
            self._health.setback("is slow, or has no free worker")

    def _outcome(self, trip: Trip) -> Answer | None:
        try:
            answer = trip.answer.result()
        except Unavailable as error:
            self._health.give_up(str(error))
            return None
        except Fault as fault:
            self._health.setback(str(fault))
            return None
        self._health.answered(trip.overhead)
        answer.finished.remote = True
        if answer.finished.status == 0:
            self._health.served()
        return answer

    def close(self) -> None:
        with self._connecting:
            self.stopped = True
        if self._cluster:
            self._cluster.close()
        self._times.save()


def _has_idle_core(context: StepContext, peak: int) -> bool:
    with context.budget.spare(peak) as taken:
        return taken
