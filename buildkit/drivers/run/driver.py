"""One run of a user's build command: withdraw what is stale, trace it, note what it made."""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Callable, Collection
from contextlib import nullcontext
from typing import TYPE_CHECKING

from buildkit.base import documents
from buildkit.base.documents import Document
from buildkit.base.errors import UsageError
from buildkit.drivers.run import invocation, launches
from buildkit.drivers.run.forcing import ASK_AGAIN, Forcing
from buildkit.drivers.run.foreground import execute, our_streams
from buildkit.drivers.run.head_start import head_start
from buildkit.drivers.run.interception import intercepting
from buildkit.drivers.run.withdrawals import Withdrawals, recover
from buildkit.freshness.evidence import Evidence
from buildkit.observe.trace import Asker, Trace, tracer_program
from buildkit.project.environment import which
from buildkit.project.foreign_files import touched
from buildkit.store.journal import SO_FAR, Journal
from buildkit.store.locks import locked
from buildkit.store.projects import Project
from buildkit.tools import planners, torch, uv
from buildkit.tools.python_projects import project_name

if TYPE_CHECKING:
    from buildkit.drivers.run.notes import Notes

_A_MOMENT = 1.0  # Seconds.


class Attempt:
    """After `run`: `events` are the launcher's, and `products` what the command is for."""

    def __init__(self, project: Project, words: list[str], on_trial: Collection[str] = ()) -> None:
        """`on_trial` are files to leave alone; for good, if the command then succeeds."""
        self.project, self.words, self._on_trial = project, words, on_trial
        self.journal = Journal(project)
        self.command_id, self.command = invocation.identify(self.journal, words, os.environ)
        self.command["kept"] += on_trial
        self.journal.commands[self.command_id] = self.command
        self.evidence, self._began = Evidence(self.journal), time.monotonic()
        self.status, self.is_observed, self.is_idle = 0, False, False
        self.events: list[Document] = []
        self.products: list[str] = []
        self.reasons: list[str] = []  # Why files were made again.
        self.remarks: list[str] = []
        self.missed: list[str] = []  # Files that we took away, and that the command failed for.

    def run(self, quiet_stdout: bool, meanwhile: Callable[[], object]) -> None:
        if not which(self.words[0], os.environ):
            cause = (
                "it is not a program"
                if os.path.lexists(self.words[0])
                else "there is no such program"
            )
            raise UsageError(
                f"cannot run {self.words[0]}", cause, "check the command after `buildkit run --`"
            )
        project, journal = self.project, self.journal
        tracer = tracer_program(project.store.path("tools"))
        for lock in torch.abandoned_locks(project.root, os.environ):
            if torch.is_on_local_disk(lock):
                documents.discard(lock)
                self.remarks.append(f"removed {lock}, which a killed build had left")
        recover(project)
        aside = f"{project.folder}/held-{os.urandom(8).hex()}"
        withdrawals = Withdrawals(aside, journal.folders)
        with (
            locked(project.store, aside),
            tempfile.TemporaryDirectory(prefix="buildkit-") as scratch,
        ):
            scratch = os.path.realpath(scratch)
            documents.write_bytes(events := f"{scratch}/events", b"")
            forcing = Forcing(
                self.evidence, self.command_id, self.command, withdrawals, touched(events)
            )
            documents.write_bytes(so_far := f"{scratch}/so-far", b"")
            documents.write_bytes(log := f"{scratch}/trace", b"", 0o600)
            trace = Trace(log)

            def answer(asker: Asker, path: str) -> bytes:
                if path != so_far:
                    return forcing.answer(asker, path)
                self._notes(forcing, scratch).draft(path)
                return ASK_AGAIN

            try:
                settled = forcing.before_start()
                project.digests.save()
                words, is_quiet = self.words, forcing.is_quiet
                if not is_quiet:
                    words = uv.reinstalling(words, lambda: project_name(project.root))
                with (
                    intercepting(project, os.environ, scratch, events, not is_quiet) as environment,
                    nullcontext() if is_quiet else head_start(project, trace),
                ):
                    environment["BUILDKIT_WITHDRAWN"] = withdrawals.listing
                    environment[SO_FAR] = so_far
                    self.status = execute(
                        tracer, log, words, environment, quiet_stdout, settled, answer, meanwhile
                    )
            finally:
                unmade = withdrawals.put_back()
            trace.read_more()
            project.digests.catch_up()
            self.events, self.is_observed = list(launches.read(events)), trace.is_whole
            if (
                forcing.is_quiet
                and not (self.events or withdrawals.aged or unmade)
                and _wrote_nothing(trace)
            ):
                self.is_idle, self.products = True, self.command["products"]
            elif trace.is_whole:
                notes = self._notes(forcing, scratch)
                notes.take(trace, self.events, self.status, unmade, self._on_trial)
                self.products, self.reasons, self.missed = (
                    notes.products,
                    notes.reasons,
                    notes.missed,
                )
                self.remarks += notes.remarks
        project.digests.save()

    def evidence_after(self) -> Evidence:
        """After a moment in which nothing was written, no fact is checked a second time."""
        is_recent = self.is_idle and time.monotonic() - self._began < _A_MOMENT
        return self.evidence if is_recent else Evidence(self.journal)

    @staticmethod
    def _notes(forcing: Forcing, scratch: str) -> Notes:
        from buildkit.drivers.run.notes import Notes  # A run with nothing to do needs none of it.

        return Notes(forcing, scratch)


def _wrote_nothing(trace: Trace) -> bool:
    """Nothing but the tools' own notes."""
    streams = our_streams()
    return trace.is_whole and all(
        text in streams
        or text.startswith(("/dev/", "/proc/"))
        or planners.is_note(process.program, text)
        for kind, process, text in trace.events
        if kind in "wntus>c"
    )
