"""What every step of one build shares: the cache, the observer, the processes and the budget."""

from __future__ import annotations

import os
import stat
from collections.abc import Mapping
from functools import cached_property

from buildkit.base.processes import Budget, Processes
from buildkit.compile.cache import StepCache
from buildkit.observe.observer import Observer
from buildkit.observe.recorder import Recording, recorder_library
from buildkit.project import host
from buildkit.project.layout import Layout
from buildkit.project.option_values import parse_size
from buildkit.store.projects import Project


class StepContext:
    """Safe to share between threads."""

    def __init__(
        self,
        project: Project,
        layout: Layout,
        environment: Mapping[str, str],
        processes: Processes | None = None,
        jobs: int | None = None,
    ) -> None:
        self.project, self.layout, self.environment = project, layout, environment
        self.processes = processes or Processes()
        self.cache = StepCache(project, layout, environment)
        self.observer = Observer(layout, project.digests)
        memory = environment.get("BUILDKIT_MEMORY")
        self.budget = Budget(
            jobs or host.usable_cores(),
            parse_size(memory, "BUILDKIT_MEMORY") if memory else host.usable_memory(),
        )

    @cached_property
    def _library(self) -> str:
        return recorder_library(self.project.store.path("tools"))

    def recording(self) -> Recording:
        return Recording(self._library, self.environment, self.processes.scratch)

    def output_digest(self, name: str) -> str:
        path = self.layout.path(name)
        try:
            status = os.lstat(path)
            if stat.S_ISLNK(status.st_mode):
                return "-> " + os.readlink(path)
        except OSError:
            return ""
        return self.project.digests.file(path, status) or ""
