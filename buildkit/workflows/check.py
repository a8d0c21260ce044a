"""Runs the compilers' front ends on the units that no build or check has seen as they are."""

from __future__ import annotations

import os
import shlex
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from buildkit.base import documents
from buildkit.base.errors import BuildFailed
from buildkit.compile.command import COMPILE, NVCC, Command
from buildkit.compile.events import HIT, StepEvent
from buildkit.compile.front_end import check_unit
from buildkit.compile.runner import Runner
from buildkit.drivers.cmake import edges
from buildkit.drivers.cmake.configure import source_folder
from buildkit.drivers.cmake.driver import Build
from buildkit.drivers.reporter import Reporter
from buildkit.freshness import retention, seen
from buildkit.observe.facts import Facts, merge
from buildkit.project import host
from buildkit.project.own_files import own_files
from buildkit.project.settings import Options, Request
from buildkit.project.toolchain import INSTALL_NVCC, Toolchain
from buildkit.store.locks import IN_USE, locked
from buildkit.store.projects import Project
from buildkit.tools.ninja_graph import Edge, closure
from buildkit.workflows.foreign_units import foreign_units, is_foreign


@dataclass
class Tally:
    checked: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)  # Since a build or a check passed them.
    skipped: list[str] = field(default_factory=list)  # Their commands could not be read.


@dataclass
class Checked:
    cuda: Tally = field(default_factory=Tally)
    host: Tally = field(default_factory=Tally)

    def summary(self) -> str:
        def count(tally: Tally, kind: str) -> str:
            rest = {"unchanged": tally.unchanged, "skipped": tally.skipped}
            aside = ", ".join(f"{len(units)} {why}" for why, units in rest.items() if units)
            plural = "" if len(tally.checked) == 1 else "s"
            return f"{len(tally.checked)} {kind} unit{plural}" + (aside and f" ({aside})")

        return f"checked {count(self.cuda, 'CUDA')} and {count(self.host, 'host')}"


def check(project: Project, options: Options, jobs: int | None, reporter: Reporter) -> Checked:
    request = project.request(options)
    checker = _Checker(project, reporter, jobs or host.usable_cores())
    try:
        if is_foreign(project, request):
            checker.check_foreign()
            seen.remember(project, checker.read, "buildkit check")
        else:
            checker.check_cmake(request)
            command = "buildkit check" + options.command().removeprefix("buildkit build")
            seen.remember(project, checker.read, command, request.key, request.targets)
        retention.after_adding(project.store)
        return checker.result
    finally:
        project.digests.save()
        reporter.close()


class _Checker:
    def __init__(self, project: Project, reporter: Reporter, jobs: int) -> None:
        self.project, self.reporter, self.jobs = project, reporter, jobs
        self.result = Checked()
        self.read: dict[str, Facts] = {}  # By step, for the hook.
        self._reporting = threading.Lock()

    def check_cmake(self, request: Request) -> None:
        project = self.project
        build = Build(project, request, project.layout(request.profile), self.reporter, self.jobs)
        with build.session():
            configuration = build.configured()
            self._note("CMake", configuration["receipt"]["sources"])
            graph = configuration["graph"]["edges"]
            needed = (graph[index] for index in build.needed_edges(configuration))
            units = [edge for edge in needed if edges.kind_of(edge) == COMPILE]
            # Generated headers and sources must exist, and so must whatever makes them.
            first = closure(configuration["graph"], [i for edge in units for i in edge["after"]])
            build.bring_up_to_date(configuration, first)
            for index in first:
                if receipt := build.tree.receipts.get(graph[index]["outputs"][0]):
                    self._note(seen.step_label(receipt), receipt["sources"])
            changed = (self._if_changed(build, edge) for edge in units)
            self._check_all([(build.runner, each) for each in changed if each], build.tree.log)
        # The targets that were asked for may simply have none.
        has_cuda = any(edge["rule"].startswith("CUDA_COMPILER") for edge in graph)
        if self.result.cuda.skipped or not has_cuda:
            source = source_folder(project.root, request)
            _insist_on_cuda(self.result.cuda, source, bool(configuration["nvcc"]))

    def check_foreign(self) -> None:
        project, changed = self.project, []
        for unit in foreign_units(project):
            if unit.reasons:
                changed.append((Runner(project, unit.layout, dict(os.environ)), unit.command))
            else:
                self._tally(unit.command.family == NVCC).unchanged.append(unit.source)
                self._note(unit.source, unit.sources)
        with locked(project.store, IN_USE, shared=True):
            self._check_all(changed, f"{project.folder}/check.log")
        _insist_on_cuda(self.result.cuda, project.root, bool(Toolchain(os.environ).nvcc))

    def _tally(self, is_cuda: bool) -> Tally:
        return self.result.cuda if is_cuda else self.result.host

    def _note(self, label: str, facts: Facts) -> None:
        self.read[label] = merge([self.read.get(label, {}), facts])

    def _if_changed(self, build: Build, edge: Edge) -> Command | None:
        tally = self._tally(edge["rule"].startswith("CUDA_"))
        if build.reasons_for(edge, build.runner.cache.sources_now()) is None:
            receipt = build.tree.receipts[edge["outputs"][0]]
            tally.unchanged.append(seen.step_label(receipt))
            self._note(seen.step_label(receipt), receipt["sources"])
            return None
        command = edges.split(edge, build.tree.path)[1]
        if command is None:
            tally.skipped.append(edge["outputs"][0])
            self.reporter.remark(f"warning: only a build can check {edge['outputs'][0]}")
        return command

    def _check_all(self, units: list[tuple[Runner, Command]], log: str) -> None:
        ended: list[StepEvent] = []

        def check_one(runner: Runner, command: Command) -> None:
            with self._reporting:
                self.reporter.started("check", runner.layout.name(command.sources[0]))
            step = check_unit(runner, command)
            tally, event = self._tally(command.family == NVCC), step.event
            with self._reporting:
                if not runner.processes.cancelled:
                    (tally.unchanged if event.outcome == HIT else tally.checked).append(event.label)
                    tally.checked.sort()
                    self._note(event.label, step.inputs.sources)
                    ended.append(event)
                    self.reporter.finished(event)

        self.reporter.planned(len(units))
        pool = ThreadPoolExecutor(self.jobs)
        try:
            for future in [pool.submit(check_one, *unit) for unit in units]:
                future.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)  # An interrupt must not wait for nvcc.
        if failed := [event for event in ended if not event.succeeded]:
            texts = (f"# check {e.label}\n{shlex.join(e.command)}\n{e.stderr}\n" for e in ended)
            documents.write_bytes(log, os.fsencode("".join(texts)))
            raise self.reporter.failure(failed, log)


def _insist_on_cuda(cuda: Tally, source: str, has_nvcc: bool) -> None:
    """A check that passes without nvcc having run is the very fault that this command is for."""
    if cuda.checked or cuda.unchanged:
        return
    files = (os.path.relpath(path, source) for path in own_files(source) if path.endswith(".cu"))
    example = next(iter(cuda.skipped), None) or next(files, None)
    if example is None:
        return
    subject = f"checked 0 CUDA units, but the project has some, such as {example}"
    if not has_nvcc:
        raise BuildFailed(subject, "no nvcc was found, or CUDACXX turns it off", INSTALL_NVCC)
    cause = "as it is set up, the build compiles none by a plain nvcc command"
    raise BuildFailed(subject, cause, "turn on the option or feature that builds the CUDA code")
