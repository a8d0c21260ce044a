"""Finds the project that a lone binary was built from."""

from __future__ import annotations

import os

from buildkit.binary.contents import read_if_binary
from buildkit.freshness.stamps import likeliest_root
from buildkit.project.layout import is_in_project
from buildkit.project.root import cmake_source, find_root, with_parents

PROJECT_MARKS = {".git", "Cargo.toml", "CMakeLists.txt", "Makefile", "pyproject.toml", "setup.py"}


def root_of(read_from: str, *near: str) -> str:
    """By its stamps; else the source of the CMake tree around it, or a project `near` it."""
    binary = read_if_binary(read_from)
    if binary and any(is_in_project(unit.source) for unit in binary.units):
        return likeliest_root(binary, near)
    if source := next(filter(None, map(cmake_source, with_parents(near[0]))), None):
        return find_root(source)
    above = (folder for start in near for folder in with_parents(find_root(start))[:3])
    marked = (f for f in above if any(os.path.exists(f"{f}/{mark}") for mark in PROJECT_MARKS))
    return next(marked, find_root(near[0]))
