"""Has what a `buildkit run` made judged, and adds its build to the log."""

from __future__ import annotations

import os
from dataclasses import dataclass, field

from buildkit.base.documents import Document
from buildkit.binary.device_code import has_device_code
from buildkit.compile.events import HIT, RAN
from buildkit.doctor.findings import ERROR, WARNING, Finding, Library, kind_of
from buildkit.doctor.text import shown
from buildkit.drivers.run import launches, records
from buildkit.drivers.run.driver import Attempt
from buildkit.freshness import retention
from buildkit.freshness.judge import Judge
from buildkit.freshness.verdict import FRESH, STALE, UNKNOWN, differences
from buildkit.observe.facts import describe
from buildkit.project.own_files import own_files

_NO_TRACING = "this kernel or container allows no ptrace, or a debugger is attached"


@dataclass
class Result:
    status: int  # The command's own.
    compiled: list[str] = field(default_factory=list)  # Sources that a compiler ran on.
    cached: list[str] = field(default_factory=list)  # Sources whose objects came from the store.
    reasons: list[str] = field(default_factory=list)  # Why those had to be made again.
    programs: list[Library] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    build: str | None = None  # Its id in `buildkit log`, if it made anything.
    remote_passes: int = 0


def result_of(attempt: Attempt, events: list[Document], require_cuda: bool) -> Result:
    """`events` are the launcher's, of every attempt."""
    units = [each for each in events if each["source"] and not launches.is_trial(each)]
    compiled, cached = ({e["source"] for e in units if e["outcome"] == o} for o in (RAN, HIT))
    result = Result(attempt.status, sorted(compiled), sorted(cached - compiled), attempt.reasons)
    result.remote_passes = sum(len(each["remote"]) for each in events)
    if attempt.status == 0:
        _judge(attempt, result)
        _look_for_cuda(attempt, events, require_cuda, result)
        result.build = _record(attempt, result)
    attempt.project.digests.save()
    return result


def _record(attempt: Attempt, result: Result) -> str | None:
    if not attempt.is_observed or any(each.code == STALE for each in result.findings):
        return None
    known = attempt.is_idle and records.latest_record(attempt.project, attempt.command["key"])
    record = known or records.add_record(attempt.journal, attempt.command_id)
    retention.after_adding(attempt.project.store)
    return record.id if record else None


def _judge(attempt: Attempt, result: Result) -> None:
    root, files, judge = attempt.project.root, attempt.journal.files, Judge()
    own_line = judge.use(attempt.evidence_after()).command_line(attempt.command_id)
    if not attempt.is_observed:
        message, fix = f"the build could not be observed: {_NO_TRACING}", "allow ptrace"
        result.findings.append(Finding(UNKNOWN, WARNING, root, message, fix))
    for path in (each for each in attempt.products if each in files):
        verdict = judge.output(root, path)
        kind, fingerprint = kind_of(path, files[path]["kind"]), files[path].get("fingerprint")
        result.programs.append(Library(path, verdict.state, [], kind, fingerprint))
        if verdict.state == STALE:
            message = describe(differences(verdict.reasons))
            other = "" if verdict.fix == own_line else f"run `{verdict.fix}`, or "
            fix = f"this command leaves it; {other}remove it with `buildkit doctor --fix`"
            result.findings.append(Finding(STALE, ERROR, path, message, fix))
        elif verdict.state != FRESH:
            fix = "build in an empty folder under `buildkit run`, with no server started beforehand"
            result.findings.append(
                Finding(UNKNOWN, WARNING, path, describe(verdict.reasons, 3), fix)
            )


def _look_for_cuda(
    attempt: Attempt, events: list[Document], require_cuda: bool, result: Result
) -> None:
    journal, products = attempt.journal, [each.path for each in result.programs]
    files = (path for path in own_files(attempt.project.root) if path.endswith(".cu"))
    example = next(files, None) if products or require_cuda else None
    if not example and not require_cuda:
        return
    behind = journal.behind([journal.files[path]["step"] for path in products])
    commands = [journal.steps[each].get("argv", [""]) for each in behind]
    commands += [each["command"] for each in events]
    ran_nvcc = any(os.path.basename(argv[0]).startswith("nvcc") for argv in commands if argv)
    only_packed = all(path.endswith(".whl") for path in products)
    if (ran_nvcc and only_packed) or any(map(has_device_code, products)):
        return
    subject = f"the project has {shown(example)}" if example else "--require-cuda was given"
    outcome = "no program holds CUDA code" if ran_nvcc else "nvcc was never needed"
    severity, path = ERROR if require_cuda else WARNING, [*products, attempt.project.root][0]
    fix = "turn on the build's CUDA option or feature"
    result.findings.append(Finding("no-cuda", severity, path, f"{subject}, but {outcome}", fix))
