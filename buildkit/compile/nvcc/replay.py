"""Carries out nvcc's plan. The object is the one that nvcc would have written."""

from __future__ import annotations

import os
import re
import time
from concurrent.futures import Future, ThreadPoolExecutor

from buildkit.base import documents
from buildkit.base.processes import Finished
from buildkit.compile import depfiles
from buildkit.compile.command import Command
from buildkit.compile.context import StepContext
from buildkit.compile.events import StepEvent
from buildkit.compile.nvcc.early_host import EarlyHost
from buildkit.compile.nvcc.module_id import ModuleIdGuess
from buildkit.compile.nvcc.passes import PassRunner, Result
from buildkit.compile.nvcc.plan import CICC, FRONT_END, HOST, PREPROCESS, PTXAS, Pass, Plan
from buildkit.compile.nvcc.same_kernels import SameKernels
from buildkit.observe.observer import Observation

_ENTERED_FILE = re.compile(rb'\n# [01] "((?:[^"\\\n]|\\.)*)"([ \d]*)')
_WITHOUT_SYSTEM = frozenset(("-MMD", "--generate-nonsystem-dependencies-with-compile"))


class Replay:
    """Passes that are never cached run in `environment`, under the unit's own recording."""

    def __init__(
        self,
        context: StepContext,
        command: Command,
        plan: Plan,
        environment: dict[str, str],
        peak: int,
    ) -> None:
        self.command, self.plan, self.environment = command, plan, environment
        self.passes = PassRunner(context, plan, command.cwd, peak)
        self._guess = ModuleIdGuess(self.passes)
        self._host = EarlyHost(self.passes)
        self.seen: list[Observation] = []  # Of the passes that were recorded apart.
        self._futures: list[Future[Result | None]] = []
        self._front_end_seconds = float("inf")
        self._dependencies: dict[str, None] = {}

    def run(self, event: StepEvent) -> Finished:
        def run_in_turn(each: Pass) -> Result | None:
            early = self._guess.early_form(each)
            if not self._succeeded((early or each).after):
                return None
            started = time.time()
            result = self._run(early or each)
            if early and not self._succeeded(each.after):
                return None
            if early and not self._guess.was_right():
                result = self._run(each)
            if each.kind == CICC and not result.stored:
                SameKernels(self.passes, each).remember(result, self._front_end_seconds)
            event.passes.append((each.name, started, time.time(), result.stored))
            if result.finished.remote:
                event.remote.append(each.name)
            return result

        try:
            with ThreadPoolExecutor(len(self.plan.passes) + 1) as pool:
                for each in self.plan.passes:
                    self._futures.append(pool.submit(run_in_turn, each))
                if self._succeeded(self._host.after):
                    self._host.start(pool)
                self._list_dependencies()
            self._guess.remember()
            return self._conclude([future.result() for future in self._futures], event)
        finally:
            for name in self.plan.temporaries:
                documents.discard(self.passes.path(name))

    def _succeeded(self, indexes: list[int]) -> bool:
        results = [self._futures[index].result() for index in indexes]
        return all(result and result.finished.status == 0 for result in results)

    def _conclude(self, results: list[Result | None], event: StepEvent) -> Finished:
        """Like nvcc, says what each pass said in order, up to the first that failed."""
        total = Finished(0, "", self.plan.messages)
        for each, result in zip(self.plan.passes, results, strict=True):
            assert result is not None
            total.stdout += result.finished.stdout
            total.stderr += result.finished.stderr
            total.peak = max(total.peak, result.finished.peak)
            self.seen.append(result.seen)
            if result.finished.status != 0:
                total.status, event.failed_pass = result.finished.status, each.name
                return total
        if self.plan.depfile:
            self._write_depfile()
        return total

    def _run(self, each: Pass) -> Result:
        if each.kind == HOST:
            return self._host.run()
        if each.kind not in (CICC, PTXAS):
            finished = self.passes.shell(each.line, self.environment)
            if each.kind == FRONT_END:
                self._front_end_seconds = finished.cpu_seconds
            return Result(finished)
        key = self.passes.content_key(each)
        if result := self.passes.fetch(key, each):
            return result
        result = SameKernels(self.passes, each).fetch() if each.kind == CICC else None
        result = result or self.passes.observed(each.line)
        self.passes.save(key, result, self.passes.outputs(each))
        return result

    def _list_dependencies(self) -> None:
        """As nvcc does, from the line markers of every preprocessed file. Later passes run on."""
        without_system = not _WITHOUT_SYSTEM.isdisjoint(self.command.arguments)
        for index, each in enumerate(self.plan.passes):
            if self.plan.depfile and each.kind == PREPROCESS and self._succeeded([index]):
                text = b"\n" + documents.read_bytes(self.passes.path(each.value("-o")))
                for name, marks in dict.fromkeys(_ENTERED_FILE.findall(text)):
                    is_file = not name.startswith(b"<") and not name.endswith(b"/")
                    if is_file and not (without_system and b"3" in marks):
                        self._dependencies[os.fsdecode(re.sub(rb"\\(.)", rb"\1", name))] = None

    def _write_depfile(self) -> None:
        listed = list(map(depfiles.escaped, self._dependencies))
        rules = [f"{self.command.depfile_target} : " + " \\\n    ".join(listed)]
        if {"-MP", "--generate-dependency-targets"}.intersection(self.command.arguments):
            rules += [f"{name}:" for name in listed[1:]]
        path = self.passes.path(self.plan.depfile)
        documents.write_bytes(path, os.fsencode("\n\n".join(rules) + "\n"))
