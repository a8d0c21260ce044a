"""One run of a user's build command: withdraw what is stale, trace it, note what it made."""

from __future__ import annotations

import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Collection

from buildkit.base import documents
from buildkit.base.documents import Document
from buildkit.base.errors import UsageError
from buildkit.drivers.run import invocation, launches
from buildkit.drivers.run.carry_over import CarryOver
from buildkit.drivers.run.derivation import Derivation
from buildkit.drivers.run.file_history import FileHistory
from buildkit.drivers.run.forcing import ASK_AGAIN, Forcing
from buildkit.drivers.run.foreground import execute
from buildkit.drivers.run.interception import intercepting
from buildkit.drivers.run.withdrawals import Withdrawals, recover
from buildkit.freshness.evidence import Evidence
from buildkit.observe import steps
from buildkit.observe.facts import Snapshot
from buildkit.observe.trace import Asker, Process, Trace, tracer_program
from buildkit.project.environment import which
from buildkit.project.foreign_files import touched
from buildkit.project.layout import Layout
from buildkit.store.journal import SO_FAR, Journal
from buildkit.store.locks import locked
from buildkit.store.projects import Project
from buildkit.tools import planners, torch, uv
from buildkit.tools.python_projects import project_name

_NOT_THERE = re.compile(r"(?im)^.*(?:no such file|cannot (?:find|open)|not found|could not open).*")


class Attempt:
    """After `run`: `events` are the launcher's, and `products` what the command is for."""

    def __init__(self, project: Project, words: list[str], on_trial: Collection[str] = ()) -> None:
        """`on_trial` are files to leave alone; for good, if the command then succeeds."""
        self.project, self.words, self._on_trial = project, words, on_trial
        self.journal = Journal(project)
        self.command_id, self.command = invocation.identify(self.journal, words, os.environ)
        self.command["kept"] += on_trial
        self.journal.commands[self.command_id] = self.command
        self.evidence = Evidence(self.journal)
        self.status, self.is_observed, self.is_idle = 0, False, False
        self.events: list[Document] = []
        self.products: list[str] = []
        self.reasons: list[str] = []  # Why files were made again.
        self.remarks: list[str] = []
        self.missed: list[str] = []  # Files that we took away, and that the command failed for.

    def run(self, quiet_stdout: bool) -> None:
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

            def answer(asker: Asker, path: str) -> bytes:
                if path != so_far:
                    return forcing.answer(asker, path)
                self._note_so_far(path, forcing, scratch)
                return ASK_AGAIN

            try:
                settled = forcing.before_start()
                project.digests.save()
                words = self.words
                if not forcing.is_quiet:
                    words = uv.reinstalling(words, lambda: project_name(project.root))
                with intercepting(project, os.environ, scratch, events) as environment:
                    environment["BUILDKIT_WITHDRAWN"], log = withdrawals.listing, f"{scratch}/trace"
                    environment[SO_FAR] = so_far
                    self.status = execute(
                        tracer, log, words, environment, quiet_stdout, settled, answer
                    )
            finally:
                unmade = withdrawals.put_back()
            self.events, trace = list(launches.read(events)), Trace(log)
            self.is_observed = trace.is_whole
            if (
                forcing.is_quiet
                and not (self.events or withdrawals.aged or unmade)
                and _wrote_nothing(trace)
            ):
                self.is_idle, self.products = True, self.command["products"]
            elif trace.is_whole:
                self._note(trace, forcing, unmade, scratch)
        project.digests.save()

    def _history(
        self, trace: Trace, events: list[Document], journal: Journal, forcing: Forcing, scratch: str
    ) -> FileHistory:
        project, held = self.project, forcing.withdrawals.held
        planners.forget_folders()
        launched = defaultdict(list)
        for event in events:
            launched[event["pid"]].append(event)
        now = Snapshot(Layout(project.root), project.digests)
        now.built = journal
        earlier = {path: step for path, step in forcing.intact.items() if path not in held}
        return FileHistory(trace, launched, earlier, now, (project.store.folder + "/", scratch))

    def _note_so_far(self, path: str, forcing: Forcing, scratch: str) -> None:
        """For a process of the command that asks about a file which the command has made."""
        journal, trace = self.journal.draft(path), Trace(f"{scratch}/trace")
        events, before = list(launches.read(f"{scratch}/events")), dict(journal.files)
        history = self._history(trace, events, journal, forcing, scratch)
        journal.commands[self.command_id] = self.command
        derived = Derivation(journal, history, self.command_id, forcing.withdrawals)
        derived.derive(forcing.started, False, _our_streams())
        CarryOver(derived, before, forcing.withdrawals).apply(trace.processes)
        journal.save()

    def _note(self, trace: Trace, forcing: Forcing, unmade: list[str], scratch: str) -> None:
        project, journal, withdrawn = self.project, self.journal, forcing.withdrawals
        history = self._history(trace, self.events, journal, forcing, scratch)
        reasons = (why for path in history.written for why in forcing.reasons_for(path))
        self.reasons = list(dict.fromkeys(map(str, reasons)))
        with locked(project.store, "journal " + project.root):
            journal.catch_up()
            journal.commands[self.command_id] = self.command
            before = dict(journal.files)
            if self.status == 0:
                self._release_sources(forcing, history, unmade)
            else:
                self.missed = self._missed(trace, history, unmade, forcing)
                self.command["kept"] = [p for p in self.command["kept"] if p not in self._on_trial]
            derived = Derivation(journal, history, self.command_id, withdrawn)
            derived.derive(forcing.started, self.status != 0, _our_streams())
            CarryOver(derived, before, withdrawn).apply(trace.processes)
            if self.status == 0:
                self.products = self.command["products"] = self._products(derived, history, unmade)
            journal.claim(list(derived.outputs))
            journal.save()
        for path, copy in forcing.displaced.items():
            if (
                path in derived.outputs
                and project.digests.file(copy) != derived.outputs[path]["digest"]
            ):
                self.remarks.append(f"{path} was generated again, and differs; it was as {copy} is")
            else:
                documents.discard(copy)

    def _release_sources(self, forcing: Forcing, history: FileHistory, unmade: list[str]) -> None:
        """Forgets the files that the command could have made again, and took as they were."""
        files, all_steps = self.journal.files, self.journal.steps
        for path, output in list(files.items()):
            if path in history.changed or output["kind"] == steps.ANSWER:
                continue
            is_own = (
                self.journal.commands[all_steps[output["step"]]["command"]]["key"]
                == self.command["key"]
            )
            is_users = path not in forcing.intact or (
                output.get("is_edited") and path in forcing.withdrawals
            )
            if (
                is_users
                and not output["kind"]
                and path not in unmade
                and (is_own or path in history.sought)
            ):
                del files[path]
                history.earlier.pop(path, None)
            elif path in unmade and path not in history.sought:
                output["is_left_over"] = True
                if output["kind"] == steps.OBJECT and path.endswith(".o"):
                    documents.discard(path)  # A later `cc *.o` would take it in.

    def _missed(
        self, trace: Trace, history: FileHistory, unmade: list[str], forcing: Forcing
    ) -> list[str]:
        """Those that a process looked for and then gave up, with no failure of a child to blame."""
        if self.status > 128:
            return []
        culprits = set(filter(_failed_first, trace.processes))
        failures = [history.launches[each] for each in culprits if each in history.launches]
        complaints = (line for each in failures for line in _NOT_THERE.findall(each["stderr"]))
        said = {word for line in complaints for word in re.findall(r"[\w.+-]+", line)}
        said |= {f"lib{word[2:]}.{e}" for word in said if word[:2] == "-l" for e in ("a", "so")}
        own = {os.path.basename(each["output"]) for each in failures}
        is_guessing = bool(culprits - history.launches.keys())
        guesses = [p for p in forcing.guessed if is_guessing and p in history.edited | set(unmade)]
        return [
            path
            for path in dict.fromkeys([*unmade, *guesses])
            if path not in history.changed
            and (
                not culprits.isdisjoint(history.missed.get(path, ()))
                or (os.path.basename(path) in said and os.path.basename(path) not in own)
                or (
                    path in guesses
                    and not path.endswith((".o", ".a"))
                    and not os.access(path, os.X_OK)
                )
            )
        ]

    def _products(self, derived: Derivation, history: FileHistory, unmade: list[str]) -> list[str]:
        """The binaries that it made, or that it asked for and might have made."""
        journal, found = self.journal, []
        for path, output in journal.files.items():
            if output["kind"] not in (*steps.BINARIES, steps.PACKAGE):
                continue
            step = journal.steps[output["step"]]
            is_own = journal.commands[step["command"]]["key"] == self.command["key"]
            askers = [
                p
                for p in history.sought.get(path, ())
                if not planners.only_rehearses(p.program, p.argv)
            ]
            is_wanted = (is_own and (askers or path not in unmade)) or any(
                [each.program, each.cwd] == step["planner"][:2]
                and each.program in planners.SCHEDULERS
                for each in askers
            )
            is_spare = output.get("is_left_over") or output.get("is_rules")
            if (path in derived.outputs or is_wanted) and not is_spare and os.path.exists(path):
                found.append(path)
        # A command that has stopped making anything still answers for what it used to make.
        earlier = [path for path in self.command["products"] if os.path.exists(path)]
        return planners.worth_showing(
            found or [p for p in earlier if p in journal.files], journal.files
        )


def _wrote_nothing(trace: Trace) -> bool:
    """Nothing but the tools' own notes."""
    streams = _our_streams()
    return trace.is_whole and all(
        text in streams
        or text.startswith(("/dev/", "/proc/"))
        or planners.is_note(process.program, text)
        for kind, process, text in trace.events
        if kind in "wntus>c"
    )


def _failed_first(process: Process) -> bool:
    return bool(process.status) and not any(child.last.status for child in process.children)


def _our_streams() -> set[str]:
    """The files that the user has redirected the command to."""
    return {os.path.realpath(f"/proc/self/fd/{number}") for number in (1, 2)}
