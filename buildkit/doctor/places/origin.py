"""Finds the project that a lone binary was built from."""

from __future__ import annotations

import os

from buildkit.binary.contents import read_if_binary
from buildkit.project.layout import is_in_project
from buildkit.project.root import cmake_source, find_root, with_parents

PROJECT_MARKS = {".git", "Cargo.toml", "CMakeLists.txt", "Makefile", "pyproject.toml", "setup.py"}


def root_of(read_from: str, *near: str) -> str:
    """The folder, at or above those `near`, that has the most of the sources in the stamps."""
    configured = [cmake_source(folder) for folder in with_parents(near[0])]
    likely = [find_root(folder) for folder in (*filter(None, configured), *near)]
    binary = read_if_binary(read_from)
    names = [u.source for u in binary.units if is_in_project(u.source)] if binary else []
    if not names:
        above = (folder for start in near for folder in with_parents(find_root(start))[:3])
        marked = (f for f in above if any(os.path.exists(f"{f}/{mark}") for mark in PROJECT_MARKS))
        return likely[0] if any(configured) else next(marked, likely[0])
    candidates = [*likely, *(folder for start in near for folder in with_parents(start))]
    return max(candidates, key=lambda root: sum(os.path.exists(f"{root}/{n}") for n in names[:200]))
