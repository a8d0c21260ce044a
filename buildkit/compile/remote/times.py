"""How long each of a project's passes took when it last ran, here or elsewhere."""

from __future__ import annotations

import os
from collections import defaultdict
from functools import cached_property

from buildkit.base import documents
from buildkit.store.locks import locked
from buildkit.store.projects import Project

_MOST_TIMES = 50_000
_ENOUGH = 16  # Passes of one kind, before they speak for the rest.


class PassTimes:
    """A pass is named by its output, whose suffix tells its kind."""

    def __init__(self, project: Project) -> None:
        self._store, self._path = project.store, f"{project.folder}/pass-times"
        self._new: dict[str, float] = {}

    @cached_property
    def _by_kind(self) -> dict[str, dict[str, float]]:
        found: dict[str, dict[str, float]] = defaultdict(dict)
        for name, seconds in documents.read_cache(self._path).items():
            found[os.path.splitext(name)[1]][name] = seconds
        return found

    def _alike(self, name: str) -> dict[str, float]:
        return self._by_kind[os.path.splitext(name)[1]]

    def recorded(self, name: str) -> float | None:
        return self._alike(name).get(name)

    def usual(self, name: str) -> float | None:
        """The mean for passes of its kind; None while too few have been timed."""
        times = list(self._alike(name).values())
        return sum(times) / len(times) if len(times) >= _ENOUGH else None

    def record(self, name: str, seconds: float) -> None:
        self._new[name] = self._alike(name)[name] = round(seconds, 3)

    def save(self) -> None:
        if self._new:
            with locked(self._store, self._path):
                times = documents.read_cache(self._path)
                times = {} if len(times) > _MOST_TIMES else times
                documents.write_cache(self._path, times | self._new)
