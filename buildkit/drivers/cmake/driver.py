"""One build of a CMake project, from a request to a record."""

from __future__ import annotations

import os
import shlex
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from buildkit.base import documents
from buildkit.base.errors import BuildFailed, UsageError, suggestion
from buildkit.base.processes import GuardedProcesses, Processes
from buildkit.compile import events
from buildkit.compile.command import COMPILE
from buildkit.compile.events import StepEvent
from buildkit.compile.executing import executing
from buildkit.compile.runner import Runner, sharing
from buildkit.drivers.cmake import comments, edges
from buildkit.drivers.cmake.configure import Configurer, source_folder
from buildkit.drivers.cmake.publish import Publisher
from buildkit.drivers.cmake.schedule import Schedule
from buildkit.drivers.cmake.tree import Configuration, WorkTree
from buildkit.drivers.outcome import Outcome
from buildkit.drivers.reporter import Reporter, default_reporter
from buildkit.freshness import configured, retention
from buildkit.freshness.records import known_build, likely_change
from buildkit.observe.facts import Inputs, Reason, Snapshot, describe, named
from buildkit.project import host
from buildkit.project.layout import BUILD, Layout
from buildkit.project.settings import Options, Request
from buildkit.store.locks import IN_USE, locked
from buildkit.store.projects import Project, Record
from buildkit.tools.ninja_graph import Edge, Graph, add_dyndeps, closure, makers

if TYPE_CHECKING:
    from buildkit.compile.context import Executor
    from buildkit.compile.shared import SharedSteps

Then = Callable[["Build", Outcome], None]

_MOST_ROUNDS = 3
_MOST_WARNINGS = 5


def build(
    project: Project,
    options: Options,
    jobs: int | None = None,
    tree: bool = False,
    reporter: Reporter | None = None,
    then: Then | None = None,
) -> Outcome:
    """With `tree`, the work tree is brought up to date even if the store has the artifacts.

    `then` is called after such a build, while the work tree is still held.
    """
    reporter = reporter or default_reporter()
    request = project.request(options)
    retention.max_size()  # A bad setting is better refused now than after the build.
    try:
        with sharing(project, reporter.remark) as shared:
            outcome = None if tree else _from_record(project, request, reporter)
            if outcome is None:
                source_folder(project.root, request)
                layout = project.layout(request.profile)
                with executing(project, reporter.remark) as executor:
                    work = Build(project, request, layout, reporter, jobs, shared, executor)
                    outcome = work.run(not tree, then)
            project.set_last(request, outcome.record)
            if shared:
                shared.offer_build(outcome.record)
        retention.after_adding(project.store)
        return outcome
    finally:
        for path in dict.fromkeys(project.store.damage):
            reporter.remark(f"warning: {path} was damaged, and was not used")
        project.store.damage.clear()
        project.digests.save()
        reporter.close()


def _from_record(project: Project, request: Request, reporter: Reporter) -> Outcome | None:
    record = known_build(project, request)
    if record is None:
        return None
    for warning in record.document["warnings"]:
        _replay(reporter, warning)
    return Outcome.from_store(project, record)


def _replay(reporter: Reporter, warning: dict[str, str]) -> None:
    event = StepEvent(warning["kind"], warning["source"], warning["output"], [], "")
    event.outcome, event.stdout, event.stderr = events.HIT, warning["stdout"], warning["stderr"]
    reporter.replayed(event)


class Build:
    """Works in rounds. A round ends by checking its facts, and an edit meanwhile starts another."""

    runner: Runner  # For the steps: once CMake has run, it has the preset's environment.

    def __init__(
        self,
        project: Project,
        request: Request,
        layout: Layout,
        reporter: Reporter,
        jobs: int | None = None,
        shared: SharedSteps | None = None,
        executor: Executor | None = None,
    ) -> None:
        assert layout.tree is not None
        self.project, self.request, self.layout, self.reporter = project, request, layout, reporter
        self.jobs, self.shared = jobs or host.usable_cores(), shared
        self.executor = executor
        self.tree = WorkTree(layout.tree)
        self.environment = dict(os.environ)
        self.events: list[StepEvent] = []
        self.ran: set[str] = set()  # The edges that this build has run or fetched.
        self._remade: set[str] = set()  # The facts about their outputs.
        self._declared: set[str] = set()
        self._held: list[
            str
        ] = []  # The builds that the tree held, while none of them is disturbed.
        self._logged = False
        self.reporting, self._is_planned = threading.Lock(), threading.Event()
        self._peaks_path = f"{project.folder}/peaks"
        self.peaks: dict[str, int] = documents.read_cache(self._peaks_path)

    @contextmanager
    def session(self) -> Iterator[None]:
        """Holds the work tree. On the way out no child is left, and the tree's notes are saved."""

        def on_wait() -> None:
            self.reporter.remark(f"waiting for another build in {self.tree.path}")

        self.project.store.create()
        with (
            self.tree.locked(on_wait) as held,
            locked(self.project.store, IN_USE, shared=True),
            tempfile.TemporaryDirectory(prefix="buildkit-", ignore_cleanup_errors=True) as scratch,
        ):
            self.tree.load()
            self._held = configured.held(self.tree.path)
            processes = GuardedProcesses(scratch, held)
            try:
                self.runner = self._new_runner(processes)
                yield
                processes.close(kill=False)
            finally:
                processes.close(kill=True)
                with self.reporting:
                    self.tree.save()
                    documents.write_cache(self._peaks_path, self.peaks)

    def run(self, reuse: bool = False, then: Then | None = None) -> Outcome:
        with self.session():
            # Whoever held the tree before us may have built the very same.
            if reuse and (outcome := _from_record(self.project, self.request, self.reporter)):
                return outcome
            record = self._rounds()
            configured.note_held(self.tree.path, [*dict.fromkeys([*self._held, record.id])])
            units = [event for event in self.events if event.kind == COMPILE]
            compiled = sorted({event.label for event in units if event.outcome == events.RAN})
            reused = sum(event.outcome == events.HIT for event in units)
            outcome = Outcome(record, compiled, reused, sum(len(event.remote) for event in units))
            if then:
                self.project.set_last(self.request, record)  # A test may ask for an artifact.
                self.tree.save()
                then(self, outcome)
        return outcome

    def run_from_nothing(self) -> Record:
        """For a scratch store. The tree is left with no notes, so the next build empties it."""
        with self.session():
            self.tree.empty()
            try:
                return self._rounds()
            finally:
                self.tree.configuration = None

    def _new_runner(self, processes: Processes, added: dict[str, str] | None = None) -> Runner:
        environment = {**self.environment, **(added or {})}
        return Runner(
            self.project,
            self.layout,
            environment,
            processes,
            self.jobs,
            self.shared,
            self.executor,
        )

    def _rounds(self) -> Record:
        for _ in range(_MOST_ROUNDS):
            self.runner = self._new_runner(self.runner.processes)
            configuration, needed = self._with_modules(self.configured())
            self.bring_up_to_date(configuration, needed)
            graph = configuration["graph"]["edges"]
            receipts = {
                index: self.tree.receipts[graph[index]["outputs"][0]]
                for index in needed
                if graph[index]["command"]
            }
            publisher = Publisher(self.runner, self.tree, configuration, receipts, self._now())
            changes = self._changes_since(publisher.inputs)
            if not changes:
                break
            self.reporter.remark(f"during the build, {describe(changes, 3)}")
        else:
            self.reporter.remark("warning: the inputs keep changing, so this build is not fresh")
        for warning in publisher.warnings:
            if warning["output"] not in self.ran:
                _replay(self.reporter, warning)
        for why in sorted(named(publisher.inputs.sources, "blind"))[:_MOST_WARNINGS]:
            self.reporter.remark(f"warning: a step runs on every build, because {why}")
        reusable = not any(self._is_asked_for(graph[index]) for index in receipts)
        document = publisher.document(self.request, reusable)
        # Bringing the work tree along, as for a test, is no new build.
        compiled = any(e.kind == COMPILE and e.outcome != events.HIT for e in self.events)
        known = None if compiled else known_build(self.project, self.request)
        if known and known.manifests == document["artifacts"]:
            return known
        return self.project.add_record(self.request.key, document)

    def _now(self) -> Snapshot:
        return Snapshot(self.layout, self.project.digests, self.environment)

    def _with_modules(self, configuration: Configuration) -> tuple[Configuration, list[int]]:
        """Runs the scans that put C++ and Fortran modules in order. Also gives the needed edges."""
        while True:
            graph, needed = configuration["graph"], self.needed_edges(configuration)
            files = sorted({graph["edges"][index]["dyndep"] for index in needed} - {""})
            if not files:
                return configuration, needed
            made_by = makers(graph)
            scans = {name: closure(graph, [made_by[name]]) for name in files}
            ready = [n for n in files if not any(graph["edges"][i]["dyndep"] for i in scans[n])]
            self.bring_up_to_date(configuration, closure(graph, [made_by[n] for n in ready]))
            configuration = {**configuration, "graph": add_dyndeps(graph, self.tree.path, ready)}
            if configuration["graph"] == graph:
                cause = "the scan of its modules does not cover all that waits for it"
                fix = "build this project with `buildkit run -- cmake --build FOLDER`"
                raise BuildFailed(f"cannot follow {files[0]}", cause, fix)

    def _changes_since(self, inputs: Inputs) -> list[Reason]:
        now = self._now()
        reasons = [*now.reasons(inputs.sources), *now.reasons(inputs.system)]
        return sorted((reason for reason in reasons if reason.kind != "unknown"), key=str)

    def reasons_to_configure(self) -> list[Reason]:
        if self.tree.configuration is None:
            return [Reason("unknown", self.tree.path, "the work tree is new")]
        receipt = self.tree.configuration["receipt"]
        if receipt["stamp"] != self.request.key:
            return [Reason("settings", "the defines, architectures or build type")]
        own = receipt.copy()
        digest = self.runner.output_digest
        own["outputs"] = {n: d for n, d in receipt["outputs"].items() if digest(n) != d}
        if own["outputs"]:  # A file that a step has made again is that step's to answer for.
            remade = {name for other in self.tree.receipts.values() for name in other["outputs"]}
            own["outputs"] = {n: d for n, d in own["outputs"].items() if n not in remade}
        reasons = edges.reasons_to_run(self.runner, self.runner.cache.sources_now(), own)
        edited = (reason.subject for reason in reasons if reason.kind == "changed")
        same = comments.unchanged(self.layout, self.tree.configuration["listings"], edited)
        if same.items() - receipt["sources"].items():
            self.tree.amend_configuration(same)
            return self.reasons_to_configure()
        return reasons

    def configured(self) -> Configuration:
        if reasons := self.reasons_to_configure():
            self._held = []
            configurer = Configurer(self.runner, self.tree, self.request)
            if self.tree.configuration:
                self.reporter.remark(f"CMake runs again: {describe(reasons, 3)}")
            self.reporter.started("configure", self.request.profile)
            event = configurer.run().event
            event.reasons = reasons
            if not event.succeeded:
                self._log(event)
                configurer.explain(event)
                self.reporter.finished(event)
                raise self.reporter.failure([event], self.tree.log)
            self.finished(event)
        assert self.tree.configuration is not None
        if added := self.tree.configuration["environment"]:
            self.runner = self._new_runner(self.runner.processes, added)
        return self.tree.configuration

    def needed_edges(self, configuration: Configuration) -> list[int]:
        graph, goals = configuration["graph"], list[int]()
        for target in self.request.targets or ["all"]:
            name = configuration["targets"].get(target) or target
            found = [index for index, edge in enumerate(graph["edges"]) if name in edge["outputs"]]
            if not found or target in ("clean", "help"):
                raise UsageError(
                    f"there is no target {target}",
                    "the CMake project does not define it",
                    suggestion(target, list(configuration["targets"])),
                )
            goals += found
        return closure(graph, goals)

    def reasons_for(self, edge: Edge, now: Snapshot) -> list[Reason] | None:
        """None if the edge is up to date. An empty list if it has simply not run here yet."""
        receipt = self.tree.receipts.get(edge["outputs"][0])
        if receipt is None:
            return []
        if receipt["command"] != edges.identity(edge):
            return [Reason("settings", "its command")]
        if self._is_asked_for(edge) and receipt["output"] not in self.ran:
            return []
        return edges.reasons_to_run(self.runner, now, receipt, self._remade) or None

    def _is_asked_for(self, edge: Edge) -> bool:
        """Whoever names a custom target, such as `test`, wants it run and not remembered."""
        folder, _, leaf = edge["outputs"][0].rpartition("/")
        is_named = leaf.removesuffix(".util") in self.request.targets
        return is_named and os.path.basename(folder) == "CMakeFiles"

    def bring_up_to_date(self, configuration: Configuration, needed: list[int]) -> None:
        graph, now = configuration["graph"], self.runner.cache.sources_now()
        planned: dict[int, None] = {}
        steps = Schedule(self.runner, graph, self.jobs, lambda i: self._do(graph["edges"][i]))
        self._is_planned.clear()
        for index in closure(graph, [*self._suspects(graph, needed), *needed]):
            edge = graph["edges"][index]
            if not planned.keys().isdisjoint(edge["after"]):
                planned[index] = None
            elif edge["command"] and self.reasons_for(edge, now) is not None:
                if not planned:
                    self.tree.forget()
                    self._declared = set(makers(graph))
                    steps.start_early(index)  # It runs while the rest are checked.
                planned[index] = None
        if not planned:
            return
        with self.reporting:
            self.reporter.planned(sum(bool(graph["edges"][i]["command"]) for i in planned))
        self._is_planned.set()
        steps.run(list(planned))
        if failed := [event for event in self.events if not event.succeeded]:
            raise self.reporter.failure(failed, self.tree.log)

    def _suspects(self, graph: Graph, needed: list[int]) -> list[int]:
        """The edge to check first, since it is likely to be out of date."""
        fact = likely_change(self.project, self.request)
        name = self.tree.receipts.first_with(fact) if fact else None
        return [index for index in needed if graph["edges"][index]["outputs"][0] == name]

    def _do(self, edge: Edge) -> bool:
        """Runs on a thread, once the edges before this one are done."""
        name = edge["outputs"][0]
        reasons = self.reasons_for(edge, self.runner.cache.sources_now())
        if reasons is None:
            with self.reporting:
                self.reporter.skipped()
            return True

        def on_start(kind: str, label: str) -> None:
            with self.reporting:
                self.reporter.started(kind, label)

        previous = self.tree.receipts.pop(name, None)
        self._held = [] if previous else self._held
        step = edges.run_edge(
            self.runner,
            self.tree,
            edge,
            previous,
            self.peaks.get(name, 0),
            on_start,
            self._is_declared,
        )
        step.event.reasons = reasons
        receipt = edges.make_receipt(self.runner, step, edges.identity(edge))
        self._is_planned.wait()  # For the count of steps, and so that the plan sees none of this.
        with self.reporting:
            if self.runner.processes.cancelled:
                return False
            if step.event.succeeded:
                self.tree.receipts[name], self.peaks[name] = receipt, step.event.peak_memory
            else:
                # What it wrote before it failed must go before it runs again.
                self.tree.receipts[name] = {**receipt, "sources": {"blind:it failed before": ""}}
            self._remade.update(f"file:{output}" for output in step.outputs)
            if step.event.outcome == events.KILLED:
                self.peaks[name] = 2 * max(step.event.peak_memory, self.peaks.get(name, 0))
            self.finished(step.event)
        return step.event.succeeded

    def _is_declared(self, name: str) -> bool:
        assert self.tree.configuration is not None
        spellings = name.removeprefix(BUILD + "/"), self.layout.path(name)
        is_configured = name in self.tree.configuration["receipt"]["outputs"]
        return is_configured or not self._declared.isdisjoint(spellings)

    def finished(self, event: StepEvent) -> None:
        """Logs and reports a step. From a thread, hold `reporting`."""
        self.events.append(event)
        self.ran.add(event.output)
        self._log(event)
        self.reporter.finished(event)

    def _log(self, event: StepEvent) -> None:
        why = f" ({describe(event.reasons)})" if event.reasons else ""
        with open(self.tree.log, "a" if self._logged else "w", errors="surrogateescape") as log:
            log.write(f"# {event.kind} {event.label}: {event.outcome}{why}\n")
            log.write(f"{shlex.join(event.command)}\n{event.stdout}{event.stderr}\n")
        self._logged = True
