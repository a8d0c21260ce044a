"""Finds the folder of the project that a path belongs to."""

from __future__ import annotations

import os

from buildkit.base import documents
from buildkit.project.settings import settings_file


def with_parents(folder: str) -> list[str]:
    """`folder`, then each folder above it."""
    found = [folder]
    while found[-1] != "/":
        found.append(os.path.dirname(found[-1]))
    return found


def cmake_source(tree: str) -> str | None:
    """The folder that a CMake tree was configured from."""
    try:
        cache = (
            documents.read_bytes(path) if os.path.isfile(path := f"{tree}/CMakeCache.txt") else b""
        )
    except OSError:
        return None
    line = (b"\n" + cache).partition(b"\nCMAKE_HOME_DIRECTORY:")[2].partition(b"\n")[0]
    source = line.partition(b"=")[2].rstrip(b"\r").replace(b"\0", b"")
    return os.path.realpath(os.fsdecode(source)) if source else None


def find_root(start: str | None = None, of_cmake: bool = False) -> str:
    """The nearest folder with our settings, else git's top level, else the cargo workspace
    around `start`, else `start`.

    With `of_cmake`, a repository that is no CMake project gives way to the one around `start`.
    """
    below: list[str] = []
    for folder in with_parents(start := os.path.realpath(start or os.getcwd())):
        if settings_file(folder):
            return folder
        if os.path.exists(f"{folder}/.git"):
            if not of_cmake or os.path.exists(f"{folder}/CMakeLists.txt"):
                return folder
            return next((f for f in below[::-1] if os.path.exists(f"{f}/CMakeLists.txt")), folder)
        below.append(folder)
    if of_cmake:
        return start
    marks = ("Cargo.lock", "Cargo.toml")
    return next((f for mark in marks for f in below if os.path.exists(f"{f}/{mark}")), start)
