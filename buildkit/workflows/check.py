"""Runs the compilers' front ends on the units that no build or check has seen as they are."""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from buildkit.compile import events
from buildkit.compile.command import COMPILE, NVCC, Command
from buildkit.compile.front_end import check_unit
from buildkit.drivers.cmake import edges
from buildkit.drivers.cmake.configure import source_folder
from buildkit.drivers.cmake.driver import Build
from buildkit.drivers.cmake.graph import Edge, closure
from buildkit.drivers.cmake.tree import Configuration
from buildkit.drivers.reporter import Reporter
from buildkit.errors import BuildFailed
from buildkit.freshness import seen, upkeep
from buildkit.inputs.facts import Facts, merge
from buildkit.inputs.settings import Options
from buildkit.inputs.toolchain import INSTALL_NVCC
from buildkit.store.projects import Project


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
    source = source_folder(project.root, request)
    build = Build(project, request, project.layout(request.profile), reporter, jobs)
    try:
        with build.session():
            configuration = build.configured()
            checker = _Checker(build, configuration)
            result = checker.run()
            _insist_on_cuda(result, configuration, source)
            command = "buildkit check" + options.command().removeprefix("buildkit build")
            seen.remember(project, checker.read, command, request.key, request.targets)
        upkeep.after_adding(project.store)
        return result
    finally:
        project.digests.save()
        reporter.close()


class _Checker:
    def __init__(self, build: Build, configuration: Configuration) -> None:
        self.build, self.configuration = build, configuration
        self.result = Checked()
        self.read: dict[str, Facts] = {"CMake": configuration["receipt"]["sources"]}

    def run(self) -> Checked:
        build, graph = self.build, self.configuration["graph"]
        needed = build.needed_edges(self.configuration)
        units = [graph["edges"][i] for i in needed if edges.kind_of(graph["edges"][i]) == COMPILE]
        # Generated headers and sources must exist, and so must whatever makes them.
        first = closure(graph, [index for edge in units for index in edge["after"]])
        build.bring_up_to_date(self.configuration, first)
        for index in first:
            if receipt := build.tree.receipts.get(graph["edges"][index]["outputs"][0]):
                self._note(seen.step_label(receipt), receipt["sources"])
        changed = [command for edge in units if (command := self._if_changed(edge))]
        build.reporter.planned(len(changed))
        pool = ThreadPoolExecutor(build.jobs)
        try:
            list(pool.map(self._check, changed))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)  # An interrupt must not wait for nvcc.
        if failed := [event for event in build.events if not event.succeeded]:
            raise build.reporter.failure(failed, build.tree.log)
        for tally in (self.result.cuda, self.result.host):
            tally.checked.sort()
        return self.result

    def _note(self, label: str, facts: Facts) -> None:
        self.read[label] = merge([self.read.get(label, {}), facts])

    def _if_changed(self, edge: Edge) -> Command | None:
        build = self.build
        tally = self.result.cuda if edge["rule"].startswith("CUDA_") else self.result.host
        if build.reasons_for(edge, build.runner.cache.sources_now()) is None:
            receipt = build.tree.receipts[edge["outputs"][0]]
            tally.unchanged.append(seen.step_label(receipt))
            self._note(seen.step_label(receipt), receipt["sources"])
            return None
        command = edges.split(edge, build.tree.path)[1]
        if command is None:
            tally.skipped.append(edge["outputs"][0])
            build.reporter.remark(f"warning: only a build can check {edge['outputs'][0]}")
        return command

    def _check(self, command: Command) -> None:
        build = self.build
        with build.reporting:
            build.reporter.started("check", build.layout.name(command.sources[0]))
        step = check_unit(build.runner, command)
        tally = self.result.cuda if command.family == NVCC else self.result.host
        with build.reporting:
            if build.runner.processes.cancelled:
                return
            stored = step.event.outcome == events.HIT
            (tally.unchanged if stored else tally.checked).append(step.event.label)
            self._note(step.event.label, step.inputs.sources)
            build.finished(step.event)


def _insist_on_cuda(result: Checked, configuration: Configuration, source: str) -> None:
    """A check that passes without nvcc having run is the very fault that this command is for."""
    if result.cuda.checked or result.cuda.unchanged:
        return
    rules = (edge["rule"] for edge in configuration["graph"]["edges"])
    if not result.cuda.skipped and any(rule.startswith("CUDA_COMPILER") for rule in rules):
        return  # The targets that were asked for have none.
    example = next(iter(result.cuda.skipped), None) or _a_cuda_file(source)
    if example is None:
        return
    subject = f"checked 0 CUDA units, but the project has some, such as {example}"
    if not configuration["nvcc"]:
        raise BuildFailed(subject, "no nvcc was found, or CUDACXX turns it off", INSTALL_NVCC)
    cause = "with these options CMake compiles none by a plain nvcc command"
    raise BuildFailed(subject, cause, "pass the -D that turns CUDA on, or run `buildkit build`")


def _a_cuda_file(source: str) -> str | None:
    for folder, folders, files in os.walk(source):
        is_foreign = {"pyvenv.cfg", "CMakeCache.txt", "CACHEDIR.TAG"} & set(files)
        folders[:] = [] if is_foreign else sorted(name for name in folders if name[0] != ".")
        for name in () if is_foreign else sorted(files):
            if name.endswith(".cu"):
                return os.path.relpath(f"{folder}/{name}", source)
    return None
