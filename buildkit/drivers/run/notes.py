"""Enters what a traced command did in the journal, and says what it was for."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property

from buildkit.base import documents
from buildkit.base.documents import Document
from buildkit.drivers.run import launches
from buildkit.drivers.run.carry_over import CarryOver
from buildkit.drivers.run.derivation import Derivation
from buildkit.drivers.run.file_history import FileHistory
from buildkit.drivers.run.forcing import Forcing
from buildkit.drivers.run.foreground import our_streams
from buildkit.observe import steps
from buildkit.observe.facts import Snapshot, named
from buildkit.observe.trace import Process, Trace
from buildkit.project.layout import Layout
from buildkit.store.journal import Journal
from buildkit.store.locks import locked
from buildkit.tools import planners

_NOT_THERE = re.compile(
    r"(?im)^.*(?:no such file|(?:cannot|unable to) (?:find|open)|not found|could not open).*"
)


class Notes:
    def __init__(self, forcing: Forcing, scratch: str) -> None:
        self.forcing, self.scratch = forcing, scratch
        self.journal, self.project = forcing.journal, forcing.journal.project
        self.command_id, self.command = forcing.command_id, forcing.command
        self.products: list[str] = []
        self.reasons: list[str] = []
        self.remarks: list[str] = []
        self.missed: list[str] = []

    def _history(self, trace: Trace, events: list[Document], journal: Journal) -> FileHistory:
        project, held = self.project, self.forcing.withdrawals.held
        planners.forget_folders()
        launched = defaultdict(list)
        for event in events:
            launched[event["pid"]].append(event)
        now = Snapshot(Layout(project.root), project.digests)
        now.built = journal
        earlier = {path: step for path, step in self.forcing.intact.items() if path not in held}
        return FileHistory(
            trace, launched, earlier, now, (project.store.folder + "/", self.scratch)
        )

    def draft(self, path: str) -> None:
        """For a process of the command that asks about a file which the command has made."""
        journal, trace = self.journal.draft(path), Trace(f"{self.scratch}/trace")
        events, before = list(launches.read(f"{self.scratch}/events")), dict(journal.files)
        history = self._history(trace, events, journal)
        journal.commands[self.command_id] = self.command
        derived = Derivation(journal, history, self.command_id, self.forcing.withdrawals)
        derived.derive(self.forcing.started, False, our_streams())
        CarryOver(derived, before, self.forcing.withdrawals).apply(trace.processes)
        journal.save()

    def take(
        self,
        trace: Trace,
        events: list[Document],
        status: int,
        unmade: list[str],
        on_trial: Collection[str],
    ) -> None:
        """`unmade` are the withdrawn files that the command did not make again."""
        project, journal, withdrawn = self.project, self.journal, self.forcing.withdrawals
        history = self._history(trace, events, journal)
        reasons = (why for path in history.written for why in self.forcing.reasons_for(path))
        self.reasons = list(dict.fromkeys(map(str, reasons)))
        with locked(project.store, "journal " + project.root):
            journal.catch_up()
            journal.commands[self.command_id] = self.command
            before = dict(journal.files)
            if status == 0:
                self._release_sources(history, unmade)
                self._discard_those_done_without(history, unmade)
            else:
                self.missed = self._missed(trace, history, unmade) if status <= 128 else []
                self.command["kept"] = [p for p in self.command["kept"] if p not in on_trial]
            derived = Derivation(journal, history, self.command_id, withdrawn)
            derived.derive(self.forcing.started, status != 0, our_streams())
            CarryOver(derived, before, withdrawn).apply(trace.processes)
            if status == 0:
                self.products = self.command["products"] = self._products(derived, history, unmade)
            journal.claim(list(derived.outputs))
            journal.save()
        for path, copy in self.forcing.displaced.items():
            if (
                path in derived.outputs
                and project.digests.file(copy) != derived.outputs[path]["digest"]
            ):
                self.remarks.append(f"{path} was generated again, and differs; it was as {copy} is")
            else:
                documents.discard(copy)

    def _release_sources(self, history: FileHistory, unmade: list[str]) -> None:
        """Forgets the files that the command could have made again, and took as they were."""
        files, all_steps = self.journal.files, self.journal.steps
        for path, output in list(files.items()):
            if path in history.changed or output["kind"] == steps.ANSWER:
                continue
            is_own = (
                self.journal.commands[all_steps[output["step"]]["command"]]["key"]
                == self.command["key"]
            )
            is_users = path not in self.forcing.intact or (
                output.get("is_edited") and path in self.forcing.withdrawals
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
                elif self._has_lost_its_original(path):
                    documents.discard(path)

    def _has_lost_its_original(self, path: str) -> bool:
        """Of an unedited file that a build copied or installed."""
        is_plain = not self.journal.files[path]["kind"] and path in self.forcing.intact
        return is_plain and os.path.basename(path) in self._removed_names

    @cached_property
    def _removed_names(self) -> set[str]:
        reasons = (each for found in self.forcing.evidence.broken.values() for each in found)
        return {os.path.basename(each.subject) for each in reasons if each.kind == "removed"}

    def _discard_those_done_without(self, history: FileHistory, unmade: list[str]) -> None:
        """A compiler sought these in vain, as it would have from nothing."""
        missed = {
            history.real(f"{history.now.layout.path(folder)}/{name}", follows=False)
            for launch in (history.launches.values() if unmade else ())
            for folder, names in named(launch["sources"], "absent").items()
            for name in names.split("/")
        }
        for path in missed.intersection(unmade, self.forcing.intact):
            documents.discard(path)

    def _missed(self, trace: Trace, history: FileHistory, unmade: list[str]) -> list[str]:
        """Those that a process looked for and then gave up, with no failure of a child to blame."""
        culprits = set(filter(_failed_first, trace.processes))
        failures = [history.launches[each] for each in culprits if each in history.launches]
        complaints = (line for each in failures for line in _NOT_THERE.findall(each["stderr"]))
        said = {word for line in complaints for word in re.findall(r"[\w.+-]+", line)}
        said |= {f"lib{word[2:]}.{e}" for word in said if word[:2] == "-l" for e in ("a", "so")}
        own = {os.path.basename(each["output"]) for each in failures}
        is_guessing = bool(culprits - history.launches.keys())
        guesses = [
            p for p in self.forcing.guessed if is_guessing and p in history.edited | set(unmade)
        ]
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
            # A tracker asks for all that it wants. An old version's files have other names.
            is_kept = path not in unmade and step["planner"][0] not in planners.TRACKERS
            is_wanted = (is_own and (askers or is_kept)) or any(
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


def _failed_first(process: Process) -> bool:
    return bool(process.status) and not any(child.last.status for child in process.children)
