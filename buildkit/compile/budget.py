"""Holds a process back until there is a job slot for it, and room in memory."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from buildkit.base.processes import Processes
from buildkit.project import host
from buildkit.project.option_values import parse_size
from buildkit.store.store import Store

if TYPE_CHECKING:
    from buildkit.compile.job_slots import Slots
    from buildkit.compile.memory import Claim

_POLL = 0.02  # Slots that other processes give back announce nothing.


class Budget:
    """With no `jobs`, the build tool that started us decides how many may run.

    `within_cores` is for a tool whose `-j` counts on other machines.
    """

    def __init__(
        self,
        store: Store,
        environment: Mapping[str, str],
        processes: Processes,
        jobs: int | None = None,
        within_cores: bool = False,
    ) -> None:
        self._store, self._environment, self._processes = store, environment, processes
        self._jobs, self._within_cores = jobs or host.usable_cores(), within_cores
        self._shared: list[Slots] | None = [] if jobs else None
        setting = environment.get("BUILDKIT_MEMORY")
        self._is_set = bool(setting)
        self._memory = parse_size(setting, "BUILDKIT_MEMORY") if setting else host.usable_memory()
        self._running = self._waiting = self._pressing = 0
        self._changed = threading.Condition()

    def _limit(self, afresh: bool) -> int:
        if afresh and not self._is_set:  # Another build may have held much of it at first.
            self._memory = max(self._memory, host.usable_memory())
        return self._memory

    def _shared_slots(self) -> list[Slots]:
        if self._shared is None:
            from buildkit.compile.job_slots import SharedSlots, of_build_tool

            self._shared = [of_build_tool(self._store, self._environment, self._jobs)]
            if self._within_cores:
                self._shared.append(SharedSlots(self._store, "the cores", self._jobs))
        return self._shared

    def _take_slot(self, held: ExitStack) -> bool:
        """Call this holding `_changed`."""
        if self._running >= self._jobs:
            return False
        with ExitStack() as taken:
            for slots in self._shared_slots():
                if (release := slots.take()) is None:
                    return False
                taken.callback(release)
            self._running += 1
            held.callback(self._give_back, taken.pop_all().close)
        return True

    def _give_back(self, release: Callable[[], None]) -> None:
        with self._changed:
            release()
            self._running -= 1
            self._changed.notify_all()

    def _claim(self, size: int, held: ExitStack) -> Claim:
        from buildkit.compile.memory import Claim

        claim = Claim(self._store, size, self._limit, lambda: self._processes.cancelled)
        held.callback(claim.close)
        held.enter_context(self._processes.overseen(claim.oversee))
        return claim

    @contextmanager
    def taking(self, size: int, can_wait: bool = False) -> Iterator[None]:
        """`size` is the expected peak of a compiler, which may be stopped and started again.

        For any other process it is 0. Work that `can_wait` lets all other work go first.
        """
        with ExitStack() as held:
            with self._changed:
                self._waiting += 1
                self._pressing += not can_wait
                try:
                    while (can_wait and self._pressing) or not self._take_slot(held):
                        self._changed.wait(_POLL if self._shared else None)
                finally:
                    self._waiting -= 1
                    self._pressing -= not can_wait
                    if self._waiting and not self._pressing:
                        self._changed.notify_all()
            if size:
                self._claim(size, held).take()
            yield

    @contextmanager
    def spare(self, size: int) -> Iterator[bool]:
        """As `taking`, but never waits: yields whether there was room that nobody else wanted."""
        with ExitStack() as held:
            with self._changed:
                taken = not self._waiting and self._take_slot(held)
            if taken and size and not self._claim(size, held).try_take():
                taken = False
                held.close()
            yield taken
