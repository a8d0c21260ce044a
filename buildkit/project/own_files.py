"""Lists the files that are a project's own."""

from __future__ import annotations

import os
from collections.abc import Iterator

_MARKS_OF_OTHERS = {"pyvenv.cfg", "CMakeCache.txt", "CACHEDIR.TAG"}
_NEVER_ENTERED = ("CMakeFiles", "node_modules", "__pycache__")


def own_files(root: str) -> Iterator[str]:
    """All but those in hidden folders, environments and build trees."""
    for folder, folders, files in os.walk(root):
        if folder != root and _MARKS_OF_OTHERS.intersection(files):
            folders.clear()
        else:
            folders[:] = sorted(n for n in folders if n[0] != "." and n not in _NEVER_ENTERED)
            yield from (f"{folder}/{name}" for name in sorted(files))
