"""`buildkit run`: outdate what is stale, run the command over our launcher, check the result."""

from __future__ import annotations

import functools
import os
import tempfile
from dataclasses import dataclass, field
from typing import Any

from buildkit.base import documents
from buildkit.compile.events import HIT, RAN
from buildkit.doctor import examine
from buildkit.doctor.checks import no_cuda, stale
from buildkit.doctor.findings import ERROR, WARNING, Finding, Library
from buildkit.doctor.judge import Judge
from buildkit.doctor.model import OBJECT, Item, shown
from buildkit.doctor.places import cargo_target, python
from buildkit.doctor.survey import Survey, project_root
from buildkit.drivers.run.foreground import execute
from buildkit.drivers.run.interception import intercepting
from buildkit.drivers.run.invocation import Invocation
from buildkit.drivers.run.journal import Journal, in_build_script, mark_of, read_events
from buildkit.observe.cmake_inputs import cmake_source
from buildkit.observe.facts import Facts, Snapshot
from buildkit.project.environment import which
from buildkit.project.foreign_files import modified, names_in
from buildkit.project.layout import Layout, is_generated, is_within
from buildkit.store.locks import locked
from buildkit.store.projects import Project
from buildkit.tools import cargo
from buildkit.workflows.foreign_units import remember
from buildkit.workflows.outdating import Outdating


@dataclass
class Result:
    status: int  # The command's own.
    compiled: list[str] = field(default_factory=list)  # Sources that a compiler ran on.
    cached: list[str] = field(default_factory=list)  # Sources whose objects came from the store.
    reasons: list[str] = field(default_factory=list)  # Why those had to be made again.
    programs: list[Library] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


def is_trial(event: dict[str, Any]) -> bool:
    """A build script's probe for a flag, which may well fail."""
    return in_build_script(event["tree"]) and is_generated(event["source"])


class Run:
    def __init__(self, words: list[str], require_cuda: bool = False) -> None:
        self.invocation, self.require_cuda = Invocation(words, os.environ), require_cuda
        folder = self.invocation.folder
        self.project = Project(project_root(cmake_source(folder) or folder))
        self.events: list[dict[str, Any]] = []  # The launcher's.
        self._marks: dict[str, str] = {}
        self._started = 0

    def _judge(self, survey: Survey) -> Judge:
        invocation, root = self.invocation, self.project.root
        targets = [
            invocation.target_folder,
            *cargo.targets_of(cargo.workspace_around(invocation.folder) or root),
        ]
        tests = [
            path
            for target in filter(None, targets if self._started else ())
            for profile in cargo.profiles_in(target)
            for path in (f"{profile}/deps/{name}" for name in names_in(f"{profile}/deps"))
            if "." not in os.path.basename(path)
            and modified(path) >= self._started
            and os.stat(path).st_nlink == 1
        ]
        examine.add_folder(survey, root, tests)
        if not is_within(invocation.folder, root):
            examine.add_folder(survey, invocation.folder, tests)
        for target in filter(None, targets):
            if target not in survey.targets and cargo.is_target(target):
                cargo_target.add_target(survey, target, invocation.folder, tests)
        prefix = os.path.dirname(os.path.dirname(which(invocation.words[0], os.environ) or ""))
        if invocation.installs and python.is_environment(prefix):
            python.add_environment(survey, os.path.realpath(prefix), root)
        return Judge(survey)

    @staticmethod
    def _marks_in(survey: Survey) -> dict[str, str]:
        triggers = [u.trigger for t in survey.targets.values() for u in t.units if u.is_script_run]
        return {path: mark_of(path.partition("!/")[0]) for path in (*survey.items, *triggers)}

    def _request(self, survey: Survey) -> str:
        plans = {item.build.plan for item in survey.items.values()} | {self.invocation.plan}
        return self.invocation.request(
            p for plan in plans if plan and not plan.tracks_flags for p in plan.files
        )

    def run(self, quiet_stdout: bool = False) -> Result:
        project, invocation = self.project, self.invocation
        project.store.create()
        journal, given = Journal(project), dict(os.environ)
        with examine.surveying() as survey:
            survey.share(project, journal)
            judge = self._judge(survey)
            outdating = Outdating(project, journal, self._request(survey))
            outdating.decide(judge, invocation)
            self._marks = self._marks_in(survey)
        project.digests.save()
        is_first = invocation.key not in journal.commands and not journal.steps
        if invocation.is_plain_make and is_first and outdating.has_unseen_outputs:
            given["GNUMAKEFLAGS"] = "-B " + given.get("GNUMAKEFLAGS", "")
        with tempfile.TemporaryDirectory(prefix="buildkit-") as scratch:
            documents.write_bytes(log := f"{scratch}/events", b"")
            environment = intercepting(project, given, scratch, log)
            self._started = modified(log)
            try:
                outdating.apply()
                status = execute(invocation.words, environment, quiet_stdout)
            finally:
                outdating.restore_dates()
            self.events = list(read_events(log))
        with examine.surveying() as survey, locked(project.store, "journal " + project.root):
            survey.share(project, journal := Journal(project))
            redone = self._note_steps(journal)
            judge = self._judge(survey)
            finals = self._note_products(judge, journal, redone, outdating, status)
            result = self._result(status, redone, outdating)
            if status == 0:
                self._check(judge, finals, result)
        project.digests.save()
        if status == 0 and finals and not any(each.severity == ERROR for each in result.findings):
            remember(project, journal, outdating.stale_steps.keys() - redone, invocation.words)
        return result

    def _note_steps(self, journal: Journal) -> list[str]:
        # The tool adds variables of its own. Next time we can compare only those that we are given.
        outer = Snapshot(Layout(self.project.root), self.project.digests)
        for event in self.events:
            given = [
                f for f in event["system"] if f.startswith(("env:", "which:", "host:environment"))
            ]
            event["system"].update((fact, outer.value(fact)) for fact in given)
            event["sources"] = self._lasting_facts(event)
        return [path for event in self.events if (path := journal.add(event))]

    def _lasting_facts(self, event: dict[str, Any]) -> Facts:
        """Less those that the build itself then ended, as cc does by adding the result of a device
        link to the archive that the link read."""
        now = Snapshot(Layout(event["root"], event["tree"]), self.project.digests)
        facts: Facts = event["sources"]
        own = [f for f in facts if is_generated(f.partition(":")[2]) or f.endswith(".a")]
        ended = {fact for fact in own if not now.holds({fact: facts[fact]})}
        return {fact: value for fact, value in facts.items() if fact not in ended}

    def _note_products(
        self, judge: Judge, journal: Journal, redone: list[str], outdating: Outdating, status: int
    ) -> list[Item]:
        """Saves the journal, and returns the programs and libraries that the command stands for."""
        survey, key = judge.survey, self.invocation.key
        made = {p: mark for p, mark in self._marks_in(survey).items() if mark != self._marks.get(p)}
        journal.made.update(made)
        request = self._request(survey)
        runs = {
            u.out: u.trigger for t in survey.targets.values() for u in t.units if u.is_script_run
        }
        steering = functools.cache(
            lambda plan: self.invocation.steering(plan.files if plan else ())
        )
        for path in redone:
            step, item = journal.steps[path], survey.items.get(path)
            plan = item.build.plan if item else None
            step["request"] = (
                "" if step["tree"] in runs or (plan and plan.tracks_flags) else request
            )
            if item and plan:
                step["recipe"] = item.rule.recipe if item.rule and item.rule.is_readable else []
            files = steering(plan)
            if step["tree"] not in runs and not (plan and plan.source):
                step["build_files"] = {p: self.project.digests.file(p) or "" for p in files}
        for path in outdating.stale_steps.keys() - redone:
            if path in journal.steps and runs.get(journal.steps[path]["tree"] or "") in made:
                del journal.steps[path]  # Its script ran again, and no longer compiles it.
        installed = [
            i.path
            for each in survey.environments
            for i in each.installed
            if self.invocation.installs
        ]
        ours = {*made, *journal.commands.get(key, []), *installed}
        items = [i for i in judge.items if i.path in ours and i.kind != OBJECT and i.in_use]
        finals = [item for item in items if item.is_linked] or items
        if status == 0:
            self._confirm_rules(judge, journal, finals)
            journal.commands[key] = [item.path for item in finals]
        journal.save()
        return finals

    def _confirm_rules(self, judge: Judge, journal: Journal, finals: list[Item]) -> None:
        """Notes what CMake read, for the trees that the command has brought up to date."""
        plans = (self.invocation.plan, *(item.build.plan for item in finals))
        for plan in (plan for plan in plans if plan and plan.source):
            tree = judge.survey.cmake_tree(plan, self.project.root)
            if not tree.behind:
                journal.trees[plan.folder] = tree.facts

    def _result(self, status: int, redone: list[str], outdating: Outdating) -> Result:
        sources = [
            (each["outcome"], each["source"])
            for each in self.events
            if each["source"] and not is_trial(each)
        ]
        compiled, cached = (sorted({s for o, s in sources if o == kind}) for kind in (RAN, HIT))
        reasons = (str(why) for path in redone for why in outdating.stale_steps.get(path, []))
        return Result(status, compiled, cached, list(dict.fromkeys(reasons)))

    def _check(self, judge: Judge, finals: list[Item], result: Result) -> None:
        finals = [item for item in finals if item in judge.listed]
        result.programs = [examine.library_of(judge, item) for item in finals]
        fix = "run this command again; if that does not help, `buildkit doctor --fix` first"
        for finding in stale.check(judge):
            if any(finding.path == item.path for item in finals):
                advice = fix if finding.severity == ERROR else "run `buildkit doctor` for its parts"
                result.findings.append(Finding(**{**vars(finding), "fix": advice}))
        files = judge.survey.sources(self.project.root).cuda_files
        ran_nvcc = any(
            os.path.basename(each["command"][0]).startswith("nvcc") for each in self.events
        )
        built = finals or [item for item in judge.listed if item.in_use]
        has_cuda = any(no_cuda.reaches_cuda(judge, item) for item in built)
        if not has_cuda and (finals or not ran_nvcc) and (self.require_cuda or (files and finals)):
            subject = f"the project has {shown(files[0])}" if files else "--require-cuda was given"
            outcome = "no program holds CUDA code" if ran_nvcc else "nvcc was never needed"
            severity, fix = (
                ERROR if self.require_cuda else WARNING,
                "turn on the build's CUDA option or feature",
            )
            path = finals[0].path if finals else self.project.root
            result.findings.append(
                Finding("no-cuda", severity, path, f"{subject}, but {outcome}", fix)
            )
