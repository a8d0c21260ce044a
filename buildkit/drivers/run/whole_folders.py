"""Finds the files that were made along with their folder, and can be made again only with it.

make runs a folder's rule only if there is no such folder, and many generators refuse one that
is there.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from itertools import takewhile

from buildkit.drivers.run.file_history import FileHistory, Version
from buildkit.observe.steps import Output
from buildkit.project.root import with_parents


def fillers(outputs: Iterable[Output]) -> dict[str, set[str]]:
    """The steps that wrote anything but binaries into each such folder."""
    found: dict[str, set[str]] = {}
    for output in outputs:
        if "folder" in output and output["step"] and not output["kind"]:
            found.setdefault(output["folder"], set()).add(output["step"])
    return found


class WholeFolders:
    def __init__(self, history: FileHistory) -> None:
        self._history = history
        # When a make that had missed a folder first found it, which is when its rule had run.
        self._finished: dict[str, int] = {}
        for process, inputs in history.inputs.items():
            for taken in inputs if process.program == "make" else ():
                folder = history.real(taken.text) if taken.kind == "F" else ""
                if folder in history.folders and process in history.missed.get(folder, ()):
                    self._finished.setdefault(folder, taken.time)
        # Those that hold a file which the process that made the folder did not write.
        self._shared = {
            folder
            for path, version in history.written.items()
            for folder in self._made_above(path)
            if history.folders[folder] not in version.writers
        }

    def _made_above(self, path: str) -> Iterator[str]:
        return takewhile(self._history.folders.__contains__, with_parents(os.path.dirname(path)))

    def around(self, version: Version) -> str | None:
        """The outermost folder that came with this file."""
        written = max(version.writers.values(), default=0)
        found = None
        for folder in self._made_above(version.path):
            maker = self._history.folders[folder]
            is_own = maker in version.writers and not (maker.children and folder in self._shared)
            if is_own or written < self._finished.get(folder, 0):
                found = folder
        return found
