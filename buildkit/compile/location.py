"""Finds the project and the build folder that a compile or link of another tool belongs to."""

from __future__ import annotations

import os

from buildkit.base import documents
from buildkit.compile.command import Command
from buildkit.compile.python_layout import extension_layout
from buildkit.project.layout import Layout, is_within
from buildkit.project.root import find_root


def cmake_tree(folder: str) -> tuple[str, str] | None:
    """The CMake tree around `folder`, and the source folder that it was configured from."""
    while folder != "/":
        if os.path.isfile(cache := f"{folder}/CMakeCache.txt"):
            text = os.fsdecode(documents.read_bytes(cache))
            source = text.partition("\nCMAKE_HOME_DIRECTORY:INTERNAL=")[2].partition("\n")[0]
            return folder, source or folder
        folder = os.path.dirname(folder)
    return None


def layout_for(command: Command) -> Layout:
    tree, source = cmake_tree(command.cwd) or (None, command.cwd)
    root = os.path.realpath(os.environ.get("BUILDKIT_ROOT") or find_root(source))
    tree = os.environ.get("BUILDKIT_TREE") or tree
    tree = os.path.realpath(tree) if tree else None
    usual = Layout(root, None if tree and is_within(root, tree) else tree)
    return extension_layout(command, usual, source) or usual
