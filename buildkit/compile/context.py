"""What every step of one build shares: the cache, the observer, the processes and the budget."""

from __future__ import annotations

import os
import stat
from collections.abc import Mapping
from functools import cached_property
from typing import Protocol

from buildkit.base.processes import Finished, Processes, TerminalProcesses
from buildkit.compile import colours
from buildkit.compile.budget import Budget
from buildkit.compile.cache import StepCache
from buildkit.observe.observer import Observer
from buildkit.observe.recorder import Recording, recorder_library
from buildkit.project.layout import Layout
from buildkit.store.projects import Project


class Executor(Protocol):
    """Runs passes on other machines."""

    jobs: int  # How many may be away at once.

    def run(
        self,
        context: StepContext,
        argv: list[str],
        cwd: str,
        environment: Mapping[str, str],
        peak: int,
    ) -> Finished: ...


class StepContext:
    """Safe to share between threads. A launcher gives no `processes` and no `jobs`."""

    def __init__(
        self,
        project: Project,
        layout: Layout,
        environment: Mapping[str, str],
        processes: Processes | None = None,
        jobs: int | None = None,
        executor: Executor | None = None,
    ) -> None:
        self.project, self.layout, self.environment = project, layout, environment
        self.in_terminal = processes is None and colours.is_terminal(environment)
        self.processes = processes or (TerminalProcesses() if self.in_terminal else Processes())
        self.cache = StepCache(project, layout, environment)
        self.observer = Observer(layout, project.digests)
        self.executor = executor
        self.budget = Budget(project.store, environment, self.processes, jobs, bool(executor))

    def run_pass(
        self, argv: list[str], cwd: str, environment: Mapping[str, str], peak: int
    ) -> Finished:
        """Runs a compiler, or one of nvcc's passes, here or through the executor."""
        if self.executor:
            return self.executor.run(self, argv, cwd, environment, peak)
        with self.budget.taking(peak):
            return self.processes.run(argv, cwd, environment)

    @cached_property
    def library(self) -> str:
        return recorder_library(self.project.store.path("tools"))

    def recording(self) -> Recording:
        return Recording(self.library, self.environment, self.processes.scratch)

    def output_digest(self, name: str) -> str:
        path = self.layout.path(name)
        try:
            status = os.lstat(path)
            if stat.S_ISLNK(status.st_mode):
                return "-> " + os.readlink(path)
        except OSError:
            return ""
        return self.project.digests.file(path, status) or ""
