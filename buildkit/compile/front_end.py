"""Checks one unit without generating code, and remembers a pass for as long as its facts hold.

For CUDA, nvcc's own passes are run up to cicc, which is stopped at its unoptimised IR.
`-fdevice-syntax-only` would be simpler, but it lets a kernel call a host function.
"""

from __future__ import annotations

import time

from buildkit.base import documents
from buildkit.base.processes import Finished
from buildkit.compile import events
from buildkit.compile.cache import Step
from buildkit.compile.command import NVCC, Command
from buildkit.compile.events import StepEvent
from buildkit.compile.nvcc.plan import CICC, FRONT_END, PREPROCESS, read_plan
from buildkit.compile.runner import Runner
from buildkit.observe.observer import COMPILER
from buildkit.observe.recorder import Recording

_WRITING_FLAGS = ("-MD", "-MMD", "-MP", "-keep", "--keep", "-save-temps", "--save-temps")
_WRITING_OPTIONS = ("-o", "-MF", "-MT", "-MQ", "--keep-dir")


def check_unit(runner: Runner, command: Command) -> Step:
    layout = runner.layout
    source, output = layout.name(command.sources[0]), layout.name(command.output)
    step = Step(StepEvent("check", source, output, command.argv, command.cwd))
    event = step.event
    event.started, started = time.time(), time.time_ns()
    given = runner.project.digests.file(command.sources[0])
    key = documents.digest_value(["check", 1, command.portable(layout), given])
    if runner.cache.restore(key, step):
        event.outcome = events.HIT
    else:
        with runner.recording() as recording:
            with runner.budget.taking(0):
                event.conclude(_run(runner, command, recording, event))
            step.inputs = runner.observer.observe(recording, COMPILER, started).inputs
        if event.succeeded and not step.inputs.doubts:
            runner.cache.save(key, step, "")
    event.ended = time.time()
    return step


def _without_outputs(arguments: list[str]) -> list[str]:
    kept = []
    rest = iter(arguments)
    for word in rest:
        if word in _WRITING_OPTIONS:
            next(rest, None)
        elif word not in _WRITING_FLAGS:
            kept.append(word)
    return kept


def _run(runner: Runner, command: Command, recording: Recording, event: StepEvent) -> Finished:
    def run(argv: list[str], variables: dict[str, str] | None = None) -> Finished:
        return runner.processes.run(argv, command.cwd, recording.environment | (variables or {}))

    argv = [*command.program, *_without_outputs(command.arguments)]
    argv += ["-o", f"{recording.scratch}/unit.o"]
    if command.family != NVCC:
        return run([*argv, "-fsyntax-only"])
    dryrun = run([*argv, "--dryrun"])
    plan = read_plan(dryrun.stderr) if dryrun.status == 0 else None
    if plan is None:
        return run(argv)  # Slower, but an nvcc that we cannot take apart still has its say.
    total = Finished(0, "", plan.messages)
    for each in plan.passes:
        if each.kind in (PREPROCESS, FRONT_END, CICC):
            stop = each.kind == CICC and not {"-lto", "-olto"} & set(each.words)
            unoptimised = " -O0" if stop and "-O0" not in each.words else ""
            line = each.line + (" -lto" + unoptimised if stop else "")
            done = run(["/bin/sh", "-c", line], plan.variables)
            total.stdout += done.stdout
            total.stderr += done.stderr
            if done.status != 0:
                total.status, event.failed_pass = done.status, each.name
                break
    return total
