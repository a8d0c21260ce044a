"""Says what a build would do and why. It changes no build."""

from __future__ import annotations

import os
import tempfile
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from buildkit.base import documents
from buildkit.base.errors import BuildFailed
from buildkit.drivers.cmake import edges
from buildkit.drivers.cmake.driver import Build
from buildkit.drivers.reporter import Reporter
from buildkit.freshness.evidence import Evidence
from buildkit.freshness.records import known_build
from buildkit.freshness.seen import step_label
from buildkit.observe.facts import Reason, Snapshot, named, without_generated
from buildkit.project.layout import Layout, is_generated
from buildkit.project.settings import Options, Request
from buildkit.store.projects import Project, Record
from buildkit.workflows.flag_changes import describe_flags, request_changes
from buildkit.workflows.foreign_units import LastRun, is_foreign, last_run, nothing_known

if TYPE_CHECKING:
    from buildkit.base.documents import Document


def or_last(project: Project, options: Options) -> Options:
    """`options`, but set up as the last build was if they name no profile, arch or define."""
    last = project.last_options()
    if last is None or options.profile or options.archs or options.defines:
        return options
    return Options(options.targets, last.profile, last.archs, last.defines)


@dataclass
class Pending:
    kind: str
    name: str
    reasons: list[Reason]


@dataclass
class Forecast:
    command: str
    stored: str | None = None  # The id of a build that already matches.
    steps: list[Pending] = field(default_factory=list)


def _of_last_run(run: LastRun) -> Forecast:
    """Each unit and product of the command that rests on a broken fact."""
    evidence = Evidence(journal := run.journal)
    result = Forecast(evidence.command_line(run.id))
    # With other variables, the same command may so far only have failed.
    alike = (each for each in journal.commands.values() if each["key"] == run.command["key"])
    products = sorted({path for each in alike for path in each["products"]} & journal.files.keys())
    makers = {journal.files[path]["step"]: path for path in products}
    causes = evidence.downstream(list(evidence.broken), through_trackers=True)
    for each in reversed(journal.behind(list(makers))):
        step, path = journal.steps[each], makers.get(each)
        reasons = evidence.broken[causes[each]] if each in causes else []
        reasons = [*reasons, *evidence.variable_reasons(each)] if path else reasons
        if path and not evidence.is_intact(path):
            reasons.append(
                Reason("changed" if os.path.exists(path) else "removed", "the file itself")
            )
        if reasons and (path or step["kind"] == "compile"):
            is_unit = step["kind"] == "compile"
            name = step["label"] if is_unit or not path else evidence.now.layout.name(path)
            kind = "archive" if name.endswith(".a") else step["kind"]
            result.steps.append(Pending(kind, name, reasons))
    result.steps.sort(key=lambda pending: (pending.kind != "compile", pending.name))
    return result


def forecast(project: Project, options: Options) -> Forecast:
    request = project.request(options)
    if run := last_run(project, options):
        return _of_last_run(run)
    if is_foreign(project, request):
        raise nothing_known(project)
    result = Forecast(options.command())
    if record := known_build(project, request):
        result.stored = record.id
        return result
    same = sorted(project.records(request), key=lambda r: r.document["targets"] != request.targets)
    record = next(iter(same), None) or project.last_record()
    steps = record.steps() if record else None
    if record is None or steps is None:
        never = Reason("unknown", project.root, "there is no build here yet, so every step runs")
        result.steps = [Pending("configure", "CMake", [never])]
    else:
        result.steps = _Forecaster(project, request, record, steps).run()
    project.digests.save()
    return result


class _Forecaster:
    """Compares one record's steps with the machine, in order, passing each change downstream."""

    def __init__(
        self, project: Project, request: Request, record: Record, steps: list[Document]
    ) -> None:
        self.project, self.request, self.record = project, request, record
        self.configure, *self.steps = steps
        self.now = Snapshot(project.layout(record.document["request"]["profile"]), project.digests)
        self.remade: dict[str, Reason] = {}  # By the name of a file that will be made again.
        self.pending: list[Pending] = []

    def run(self) -> list[Pending]:
        changes = request_changes(self.record.document["request"], self.request.description)
        reasons = [*(Reason("settings", text, text) for text in changes)]
        reasons += self._own_reasons(self.configure)
        self._add(self.configure, reasons)
        if reasons or self.record.document["targets"] != self.request.targets:
            self._with_new_commands()
        else:
            for step in self.steps:
                self._add(step, self._own_reasons(step))
        if not self.pending:
            text = "no unit changed, but the store has no intact artifacts for these targets"
            self.pending = [Pending("publish", "the artifacts", [Reason("unknown", "", text)])]
        return self.pending

    def _own_reasons(self, step: Document) -> list[Reason]:
        system = self.project.store.get_table(step["system"])
        reasons = list(self.now.reasons(without_generated(step["sources"])))
        reasons += self.now.reasons({"blind:its inputs are lost": ""} if system is None else system)
        return reasons + [
            self.remade[n] for n in named(step["sources"], "file") if n in self.remade
        ]

    def _add(self, step: Document, reasons: list[Reason]) -> None:
        if reasons:
            label = step_label(step)
            self.pending.append(Pending(step["kind"], label, reasons))
            after = Reason("changed", label, f"after {label}")
            if step["kind"] != "configure":
                self.remade.update(dict.fromkeys(step["outputs"], after))

    def _with_new_commands(self) -> None:
        """Only CMake knows which commands a change reaches, so it is run in a scratch tree."""
        project, usual = self.project, self.now.layout.tree or ""
        with tempfile.TemporaryDirectory(prefix="buildkit-why-") as scratch:
            layout = Layout(project.root, tree := os.path.realpath(scratch))
            build = Build(project, self.request, layout, Reporter())
            with build.session():
                try:
                    configuration = build.configured()
                except BuildFailed as error:  # Its log goes with the scratch tree.
                    fix = "run `buildkit build` to see all of it"
                    raise BuildFailed(error.subject, error.cause, fix) from None
                needed = [
                    configuration["graph"]["edges"][i] for i in build.needed_edges(configuration)
                ]
            for name, digest in self.configure["outputs"].items():
                if is_generated(name) and os.path.isfile(path := layout.path(name)):
                    text = documents.read_bytes(path).replace(os.fsencode(tree), os.fsencode(usual))
                    if documents.digest_bytes(text) != digest:
                        self.remade[name] = Reason("changed", name, f"CMake changes {name}")
        earlier = {step["output"]: step for step in self.steps}
        for edge in filter(lambda edge: edge["command"], needed):
            output = layout.name(os.path.join(tree, edge["outputs"][0]))
            command = edges.identity(edge).replace(tree, usual)
            if step := earlier.get(output):
                flags = f"its command {describe_flags(step['command'], command)}"
                changed = [Reason("settings", "its command", flags)] * (step["command"] != command)
                self._add(step, changed + self._own_reasons(step))
            else:
                unit = edges.split(edge, tree)[1]
                source = layout.name(unit.sources[0]) if unit and unit.sources else ""
                new = {"kind": edges.kind_of(edge), "source": source, "output": output}
                self._add({**new, "outputs": [output]}, [Reason("added", output, "it is new")])
