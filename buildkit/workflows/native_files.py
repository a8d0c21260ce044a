"""Guesses by name which files a build reads, for the times when no build has said."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

SOURCES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".s", ".S")
NATIVE = (*SOURCES, ".h", ".hh", ".hpp", ".hxx", ".cuh", ".inl", ".cmake", "CMakeLists.txt")
_MARKS_OF_OTHERS = {"pyvenv.cfg", "CMakeCache.txt", "CACHEDIR.TAG"}


def own_files(root: str) -> Iterator[str]:
    """All but those in hidden folders, environments and build trees."""
    for folder, folders, files in os.walk(root):
        if folder != root and _MARKS_OF_OTHERS.intersection(files):
            folders.clear()
        else:
            folders[:] = sorted(n for n in folders if n[0] != "." and n != "node_modules")
            yield from (f"{folder}/{name}" for name in sorted(files))
